package catalog

import (
	"errors"
	"fmt"
	"strings"
	"time"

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
	// Pod and Host name the pod and the Kubernetes node behind the instance. Either may be empty.
	Pod, Host string

	CreateIndex, ModifyIndex uint64
	// Unmarked is set on an instance of consul-k8s that has not been adopted yet.
	Unmarked bool
	// Targeted is set if its meta names a node or an object, as that of a pod or a node port does.
	Targeted bool
	// NamedPorts is set if it has Ports, as consul-k8s writes them on Consul 1.22 and later.
	NamedPorts bool
}

// Ref identifies an instance in Consul, and stays the same when its check changes.
type Ref struct{ Node, ID string }

func (s *Stored) Ref() Ref { return Ref{s.Node, s.ID} }

// Ownerless reports whether the instance is one of consul-k8s that belongs to no Service.
func (s *Stored) Ownerless() bool { return s.Unmarked && strings.HasSuffix(s.Service, "/") }

// Look is all that Consul shows of an endpoint's kind. A pod is only Targeted, a load balancer or fixed
// address is only Added, and a node port is both. An Ingress or a hand-made endpoint is neither.
type Look struct {
	// Targeted is as in Stored, and Added as in Check.
	Targeted, Added bool
}

// MayHave reports whether an instance may have a Look. If its original check is gone, only Targeted is known.
func (s *Stored) MayHave(look Look) bool {
	if s.Check.ID == "" || s.Check.Notes == remadeNotes {
		return s.Targeted == look.Targeted || s.Unmarked
	}
	return look == Look{s.Targeted, s.Check.Added()}
}

// SyncTagOf returns the sync tag of an unmarked instance that consul-k8s seems
// to have registered, and "" for any other.
func SyncTagOf(tags []string, meta map[string]string) string {
	if _, marked := meta[MetaCluster]; marked || meta[MetaSource] != Source || len(tags) == 0 {
		return ""
	}
	return tags[0]
}

// Fold makes IDs and names compare as they do in Consul.
func Fold(id string) string { return strings.ToLower(id) }

// Reading is what one read of a node means for one cluster.
type Reading struct {
	Exists, HasAgent bool
	// Own instances carry the cluster's mark. Adoptable ones are those of
	// consul-k8s with the sync tag. Both are keyed by folded ID.
	Own, Adoptable map[string]*Stored
	// Foreign counts the instances that are neither.
	Foreign int
	// Version is that of the read, less what the cluster has written since.
	Version consul.Version

	// owners is the listing's, which all clusters on the node share. It is nil if nothing is foreign.
	owners map[string]owner
	claims claims
}

// claims says whose instances a cluster may write.
type claims struct{ cluster, syncTag string }

// owns is the one test that decides what the writer may touch, adoption aside.
func (c claims) owns(o owner) bool { return o.Value().cluster == c.cluster }

func (c claims) adopts(o owner) bool { return c.syncTag != "" && o.Value().syncTag == c.syncTag }

// For divides a node's instances as one cluster sees them. With no sync tag nothing is adoptable.
func (l *Listing) For(cluster, syncTag string) Reading {
	reading := Reading{
		Exists: l.Node != nil, HasAgent: l.hasAgent, Version: l.Version, claims: claims{cluster, syncTag},
		Own: map[string]*Stored{}, Adoptable: map[string]*Stored{},
	}
	for id, owner := range l.owners {
		switch {
		case reading.claims.owns(owner):
			reading.Own[id] = l.stored[id]
		case reading.claims.adopts(owner):
			reading.Adoptable[id] = l.stored[id]
		default:
			reading.Foreign++
			reading.owners = l.owners
		}
	}
	return reading
}

// Has reports whether any instance on the node, own or not, has a folded ID.
func (r *Reading) Has(id string) bool {
	owner, listed := r.owners[id]
	return r.Own[id] != nil || r.Adoptable[id] != nil || listed && !r.claims.owns(owner) && !r.claims.adopts(owner)
}

// Size counts all instances on the node, own or not.
func (r *Reading) Size() int { return len(r.Own) + len(r.Adoptable) + r.Foreign }

// Matches reports whether the own checks agree with failing, Consul's non-passing checks by folded check ID.
// It passes over the instances that were written since.
func (r *Reading) Matches(failing map[string]Health, written map[Ref]time.Time) bool {
	for _, stored := range r.Own {
		known := stored.Check.Health
		if known.Status == Ready.Status {
			known = Health{}
		}
		if failing[Fold(stored.Check.ID)] != known && written[stored.Ref()].IsZero() {
			return false
		}
	}
	return true
}
