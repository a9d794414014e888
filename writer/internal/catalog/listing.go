package catalog

import (
	"context"
	"strings"
	"unique"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/consul"
)

// Listing is one read of a node, cut down to what any cluster needs of it. It never
// changes once made, so the clusters on a node can share it.
type Listing struct {
	consul.Head
	// Empty is set if the node has no instance or check, and Consul does not say that it hid any.
	Empty    bool
	hasAgent bool
	// owners has every instance, and stored those with a mark or a sync tag. Both are keyed by folded ID.
	owners map[string]owner
	stored map[string]*Stored
}

// owner has the cluster in an instance's mark, or else its sync tag, or neither.
type owner = unique.Handle[claims]

// List reads a node.
func List(ctx context.Context, client *consul.Client, node string) (*Listing, error) {
	b := newBuilder(node)
	head, err := client.WalkNode(ctx, node, "", b.addInstance, b.addCheck)
	if head.Node == nil {
		return &Listing{}, err
	}
	return b.finish(head), nil
}

// Sort is Listing.For, for a node that has been read whole.
func Sort(cluster, syncTag, node string, contents *consul.Contents) Reading {
	b := newBuilder(node)
	for i := range contents.Services {
		b.addInstance(&contents.Services[i])
	}
	for i := range contents.Checks {
		b.addCheck(&contents.Checks[i])
	}
	return b.finish(contents.Head).For(cluster, syncTag)
}

// builder gathers a listing. Instances and checks may be added from one goroutine each.
type builder struct {
	node    string
	listing Listing
	checks  []listedCheck
	// texts lets the instances share their repeated strings.
	texts map[string]string
}

type listedCheck struct {
	id, instance string
	// text is the check without its ID, which most checks have in common.
	text unique.Handle[Check]
}

func newBuilder(node string) *builder {
	return &builder{node: node, texts: map[string]string{}, listing: Listing{owners: map[string]owner{}, stored: map[string]*Stored{}}}
}

func (b *builder) addInstance(instance *consul.Service) {
	id, by := Fold(instance.ID), claims{instance.Meta[MetaCluster], SyncTagOf(instance.Tags, instance.Meta)}
	b.listing.owners[id] = unique.Make(by)
	switch {
	case by.cluster != "":
		b.listing.stored[id] = b.storedOf(instance.Meta[MetaService], instance)
	case by.syncTag != "":
		stored := b.storedOf(instance.Meta[MetaNamespace]+"/", instance)
		stored.Key, stored.Unmarked = 0, true
		b.listing.stored[id] = stored
	}
}

func (b *builder) addCheck(check *consul.Check) {
	text := Check{Health: Health{check.Status, check.Output}, Name: check.Name, Notes: check.Notes}
	b.checks = append(b.checks, listedCheck{id: check.ID, instance: check.ServiceID, text: unique.Make(text)})
}

func (b *builder) finish(head consul.Head) *Listing {
	listing := b.listing
	listing.Head, listing.Empty = head, len(listing.owners)+len(b.checks) == 0 && !head.Filtered
	for _, listed := range b.checks {
		check := listed.text.Value()
		check.ID = listed.id
		listing.hasAgent = listing.hasAgent || check.ID == consul.AgentCheck
		if stored := listing.stored[Fold(listed.instance)]; stored != nil && isReadinessCheck(stored, check) {
			stored.Check = check
		}
	}
	return &listing
}

// isReadinessCheck passes over checks that others have put on the instance.
func isReadinessCheck(stored *Stored, check Check) bool {
	return strings.EqualFold(check.ID, rules.NamespaceOf(stored.Service)+"/"+stored.ID) ||
		check.Name == checkName && stored.Check.ID == ""
}

func (b *builder) intern(text string) string {
	if known, ok := b.texts[text]; ok {
		return known
	}
	b.texts[text] = text
	return text
}

func (b *builder) storedOf(service string, instance *consul.Service) *Stored {
	return &Stored{
		Node:        b.node,
		ID:          instance.ID,
		Name:        b.intern(instance.Name),
		Service:     b.intern(service),
		Key:         parseKey(instance.Meta[MetaKey]),
		Address:     instance.Address,
		Port:        instance.DefaultPort(),
		Digest:      DigestOf(instance),
		Pod:         rules.PodIn(instance.Meta),
		Host:        b.intern(instance.Meta[metaNodeName]),
		Targeted:    instance.Meta[metaNodeName] != "" || instance.Meta[metaRefName] != "",
		NamedPorts:  len(instance.Ports) > 0,
		CreateIndex: instance.CreateIndex,
		ModifyIndex: instance.ModifyIndex,
	}
}
