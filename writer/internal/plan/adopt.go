package plan

import (
	"cmp"
	"maps"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/desired"
)

// group is all that an instance of consul-k8s says of its Service.
type group struct{ namespace, name string }

func groupOf(stored *catalog.Stored) group {
	return group{catalog.NamespaceOf(stored.Service), stored.Name}
}

// heirs are the Services that have one group's name and namespace.
type heirs struct {
	first  string
	wanted map[place]*catalog.Wanted
}

// Match assigns instances of consul-k8s to Services, to be planned with the
// Services' own. One at a wanted instance's address and port gets that
// instance's key, and so is marked in place. One that has only a Service's name
// and namespace gets no key, and so is removed. The rest are left over.
func Match(adoptable []*catalog.Stored, want map[string]*desired.Service) (matched map[string][]*catalog.Stored, leftovers []*catalog.Stored) {
	groups := heirsOf(adoptable, want)
	matched = map[string][]*catalog.Stored{}
	for _, stored := range adoptable {
		h, assigned := groups[groupOf(stored)], *stored
		if h.first == "" {
			leftovers = append(leftovers, stored)
			continue
		}
		assigned.Service = h.first
		if wanted := h.wanted[place{stored.Address, stored.Port}]; wanted != nil {
			assigned.Service, assigned.Key = wanted.Shared.Service, wanted.Key
		}
		matched[assigned.Service] = append(matched[assigned.Service], &assigned)
	}
	return matched, leftovers
}

// heirsOf looks at the endpoints only of Services that have something to adopt:
// while one adoption keeps failing, it runs for every change in the cluster.
func heirsOf(adoptable []*catalog.Stored, want map[string]*desired.Service) map[group]*heirs {
	groups := map[group]*heirs{}
	for _, stored := range adoptable {
		if groups[groupOf(stored)] == nil {
			groups[groupOf(stored)] = &heirs{wanted: map[place]*catalog.Wanted{}}
		}
	}
	for name, service := range want {
		if service.Shared == nil {
			continue
		}
		if h := groups[group{catalog.NamespaceOf(name), service.Shared.Name}]; h != nil {
			h.add(name, service)
		}
	}
	return groups
}

// add gives the same result in any order. A per-port instance adopts nothing,
// because a release would then remove what consul-k8s had registered.
func (h *heirs) add(name string, service *desired.Service) {
	h.first = min(cmp.Or(h.first, name), name)
	for _, wanted := range service.Wanted {
		at := placeOf(wanted)
		rival := h.wanted[at]
		if wanted.Endpoint.GetPortName() == "" &&
			(rival == nil || cmp.Or(cmp.Compare(name, rival.Shared.Service), cmp.Compare(wanted.Key, rival.Key)) < 0) {
			h.wanted[at] = wanted
		}
	}
}

// Unmark plans the release of the cluster's instances on one node.
func Unmark(cluster, node string, contents *consul.Contents) []Change {
	own := catalog.Sort(cluster, "", node, contents).Own
	var changes []Change
	for _, instance := range contents.Services {
		old := own[catalog.Fold(instance.ID)]
		switch {
		case old == nil:
		case instance.Meta[catalog.MetaPort] != "":
			changes = append(changes, Removal(old))
		default:
			instance.Meta = maps.Clone(instance.Meta)
			for _, key := range []string{catalog.MetaCluster, catalog.MetaService, catalog.MetaKey} {
				delete(instance.Meta, key)
			}
			next := *old
			next.Digest, next.Unmarked = catalog.DigestOf(&instance), true
			if old.Check.Added() {
				next.Check = catalog.Check{}
			}
			changes = append(changes, Change{Kind: Release, Old: old, New: &next, released: &instance})
		}
	}
	Sort(changes)
	return changes
}
