package plan

import (
	"maps"
	"slices"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/desired"
)

// Match assigns instances of consul-k8s to Services, to be planned with the
// Services' own. One at a wanted instance's address and port gets that
// instance's key, and so is marked in place. One that has only a Service's name
// and namespace gets no key, and so is removed. The rest are left over.
func Match(adoptable []*catalog.Stored, want map[string]*desired.Service) (matched map[string][]*catalog.Stored, leftovers []*catalog.Stored) {
	type group struct{ namespace, name string }
	type member struct {
		group
		place
	}
	groups, members := map[group]string{}, map[member]*catalog.Wanted{}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(want))) { // so that the first name wins
		service, namespace := want[name], catalog.NamespaceOf(name)
		if service.Shared == nil {
			continue
		}
		groups[group{namespace, service.Shared.Name}] = name
		for _, wanted := range service.Wanted {
			at := member{group{namespace, wanted.Name()}, placeOf(wanted)}
			if rival := members[at]; rival == nil || rival.Shared != wanted.Shared || wanted.Key < rival.Key {
				members[at] = wanted
			}
		}
	}

	matched = map[string][]*catalog.Stored{}
	for _, stored := range adoptable {
		of, assigned := group{catalog.NamespaceOf(stored.Service), stored.Name}, *stored
		if wanted := members[member{of, place{stored.Address, stored.Port}}]; wanted != nil {
			assigned.Service, assigned.Key = wanted.Shared.Service, wanted.Key
		} else if assigned.Service = groups[of]; assigned.Service == "" {
			leftovers = append(leftovers, stored)
			continue
		}
		matched[assigned.Service] = append(matched[assigned.Service], &assigned)
	}
	return matched, leftovers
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
