package catalog

import (
	"errors"
	"fmt"
	"strings"
	"unique"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/consul"
)

// ErrAgentNode means that a cluster may not use a node.
var ErrAgentNode = errors.New("belongs to a Consul agent, whose anti-entropy would erase the instances; choose another name with --consul-node-name")

func AgentNodeError(node string) error { return fmt.Errorf("node %q %w", node, ErrAgentNode) }

// Stored is an instance that is in Consul. It never changes once made.
type Stored struct {
	Node, ID, Name string
	// Service is "namespace/name". An unmarked instance has only "namespace/".
	Service string
	Key     Key
	Address string
	Port    int
	Digest  Digest
	Check   Check
	// Pod is kept because a removal has no other source for it. It may be empty.
	Pod string

	CreateIndex, ModifyIndex uint64
	// Unmarked is set on an instance of consul-k8s that has not been adopted yet.
	Unmarked bool
	// Targeted is set if its meta names a node or an object, as that of a pod or a node port does.
	Targeted bool
}

// Owns reports whether an instance carries a cluster's mark. This is the one
// test that decides what the writer may touch.
func Owns(cluster string, instance *consul.Service) bool {
	return instance.Meta[MetaCluster] == cluster
}

// SyncTagOf returns the sync tag of an unmarked instance that consul-k8s seems
// to have registered, and "" for any other.
func SyncTagOf(tags []string, meta map[string]string) string {
	if _, marked := meta[MetaCluster]; marked || meta[MetaSource] != Source || len(tags) == 0 {
		return ""
	}
	return tags[0]
}

// Reading is what one read of a node means for one cluster.
type Reading struct {
	Exists, HasAgent bool
	// Own instances carry the cluster's mark. Adoptable ones are those of
	// consul-k8s with the sync tag. Both are keyed by folded ID.
	Own, Adoptable map[string]*Stored
	// Others holds the folded IDs of all instances that are not own.
	Others map[string]struct{}
	// Sum is that of the read that says all this. A write makes it zero.
	Sum consul.Sum
}

// Fold makes IDs and names compare as they do in Consul.
func Fold(id string) string { return strings.ToLower(id) }

// Sort divides a node's contents by owner. With no sync tag nothing is adoptable.
func Sort(cluster, syncTag, node string, contents *consul.Contents) Reading {
	reading := Reading{
		Exists:    contents.Node != nil,
		HasAgent:  contents.HasAgent(),
		Own:       map[string]*Stored{},
		Adoptable: map[string]*Stored{},
		Others:    map[string]struct{}{},
		Sum:       contents.Sum,
	}
	for i := range contents.Services {
		instance := &contents.Services[i]
		id := Fold(instance.ID)
		if Owns(cluster, instance) {
			reading.Own[id] = storedOf(node, instance.Meta[MetaService], instance)
			continue
		}
		reading.Others[id] = struct{}{}
		if syncTag != "" && SyncTagOf(instance.Tags, instance.Meta) == syncTag {
			stored := storedOf(node, instance.Meta[metaNamespace]+"/", instance)
			stored.Key, stored.Unmarked = 0, true
			reading.Adoptable[id] = stored
		}
	}
	for _, check := range contents.Checks {
		id := Fold(check.ServiceID)
		stored := reading.Own[id]
		if stored == nil {
			stored = reading.Adoptable[id]
		}
		if stored != nil && isReadinessCheck(stored, check) {
			stored.Check = Check{ID: check.ID, Health: Health{intern(check.Status), intern(check.Output)}, Name: intern(check.Name), Notes: intern(check.Notes)}
		}
	}
	return reading
}

// isReadinessCheck passes over checks that others have put on the instance.
func isReadinessCheck(stored *Stored, check consul.Check) bool {
	return strings.EqualFold(check.ID, NamespaceOf(stored.Service)+"/"+stored.ID) ||
		check.Name == checkName && stored.Check.ID == ""
}

// intern lets instances share their repeated strings.
func intern(text string) string { return unique.Make(text).Value() }

func storedOf(node, service string, instance *consul.Service) *Stored {
	return &Stored{
		Node:        node,
		ID:          instance.ID,
		Name:        intern(instance.Name),
		Service:     intern(service),
		Key:         parseKey(instance.Meta[MetaKey]),
		Address:     instance.Address,
		Port:        instance.DefaultPort(),
		Digest:      DigestOf(instance),
		Pod:         rules.PodIn(instance.Meta),
		Targeted:    instance.Meta[metaNodeName] != "" || instance.Meta[metaRefName] != "",
		CreateIndex: instance.CreateIndex,
		ModifyIndex: instance.ModifyIndex,
	}
}
