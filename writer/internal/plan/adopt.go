package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// Adoption is the taking over of what consul-k8s has registered. It lasts until
// every matched instance is marked or removed: one plan, unless writes fail or a
// Service cannot be described.
type Adoption struct {
	// Scope says which instances are considered. Its Index is fixed at the first plan.
	Scope record.Adoption
	// Matched holds what is still to be adopted, by Service.
	Matched map[string][]*catalog.Stored
	phase   adoptionPhase
}

type adoptionPhase int

const (
	adoptionDone adoptionPhase = iota
	adoptionAsked
	adoptionBegun
	// adoptionWaiting has nothing to write while a Service is refused.
	adoptionWaiting
)

// AdoptionOf returns the adoption that a hello's sync tag, which may be empty, asks
// for. Another node or tag is another adoption, so that a wrong first start can be corrected.
func AdoptionOf(tag string, layout Layout, done record.Adoption) Adoption {
	if tag == "" || tag == done.Tag && strings.EqualFold(layout.First, done.Node) {
		return Adoption{Scope: done}
	}
	return Adoption{Scope: record.Adoption{Node: layout.First, Tag: tag}, phase: adoptionAsked}
}

// Adopting reports whether the adoption has yet to be completed.
func (a Adoption) Adopting() bool { return a.phase != adoptionDone }

// Matching reports whether the adoption has instances to match or to write. Leftovers
// are neither shown nor reaped before that is done.
func (a Adoption) Matching() bool { return a.phase == adoptionAsked || a.phase == adoptionBegun }

// toAdopt counts the instances in Matched.
func (a Adoption) toAdopt() (count int) {
	for _, matched := range a.Matched {
		count += len(matched)
	}
	return count
}

// tendAdoption matches what is still to be adopted, and records the adoption once that is nothing.
// It waits for refused Services, whose live instances would otherwise be left over for good.
func (in *Input) tendAdoption() {
	if node := in.Stored.Node(in.Scope.Node); in.phase == adoptionAsked && node != nil {
		for _, stored := range node.Adoptable {
			in.Scope.Index = max(in.Scope.Index, stored.ModifyIndex)
		}
	}
	if !in.Adopting() {
		return
	}
	matched, _, waiting := Match(in.adoptable(), in.want)
	for service, instances := range matched {
		if len(instances) > len(in.Matched[service]) { // The end of another's refusal can do that.
			in.judgeAgain(service)
		}
	}
	in.Matched = matched
	switch {
	case len(matched) > 0:
		in.phase = adoptionBegun
	case len(waiting) > 0:
		in.phase = adoptionWaiting
	default:
		in.phase, in.Record.Adopted = adoptionDone, in.Scope
	}
}

// judgeAgain gives a Service's newly matched instances the hold and the graces that they
// would have had if the snapshot had found them matched.
func (in *Input) judgeAgain(service string) {
	in.mark(service, byDelta)
	in.unjudged = true
	if blanks := newlyBlank(nil, in.want[service]); len(blanks) > 0 {
		in.wentBlank = maps.Clone(in.wentBlank) // Decide changes none of its input.
		delete(in.wentBlank, service)
		in.noteBlanks(service, blanks)
	}
}

// adoptable returns the instances of consul-k8s that were there when adoption began, by ID.
func (in *Input) adoptable() (found []*catalog.Stored) {
	if node := in.Stored.Node(in.Scope.Node); node != nil {
		for _, stored := range node.Adoptable {
			if stored.CreateIndex <= in.Scope.Index {
				found = append(found, stored)
			}
		}
	}
	slices.SortFunc(found, byID)
	return found
}

func byID(a, b *catalog.Stored) int { return strings.Compare(a.ID, b.ID) }

// Leftovers returns the instances that adoption matches to no Service. It leaves out
// any that was written since: another cluster may have released it.
func (in *Input) Leftovers() []*catalog.Stored {
	left := in.adoptable()
	if in.Adopting() {
		_, left, _ = Match(left, in.want)
	}
	return slices.DeleteFunc(left, func(stored *catalog.Stored) bool {
		return stored.ModifyIndex > in.Scope.Index || in.frozen(stored.Service)
	})
}

// BesideRefusals returns the instances that adoption leaves alone while a Service in their namespace is refused.
func (in *Input) BesideRefusals() (waiting []*catalog.Stored) {
	if in.Adopting() {
		_, _, waiting = Match(in.adoptable(), in.want)
	}
	return waiting
}

// group is all that an instance of consul-k8s says of its Service.
type group struct{ namespace, name string }

func groupOf(stored *catalog.Stored) group {
	return group{catalog.NamespaceOf(stored.Service), stored.Name}
}

// candidates are the Services that could adopt a group: those with its name and namespace.
type candidates struct {
	first  string
	wanted map[hostPort]*catalog.Wanted
}

// Match assigns instances of consul-k8s to Services, to be planned with the
// Services' own. One at a wanted instance's address and port gets that
// instance's key, and so is marked in place. One that has only a Service's name
// and namespace gets no key, and so is removed. The rest are left over.
//
// A refused Service has no Consul name, so any instance in its namespace may be its own.
// Those that get no key there are neither matched nor left over: they are waiting.
func Match(adoptable []*catalog.Stored, want map[string]*desired.Service) (matched map[string][]*catalog.Stored, leftovers, waiting []*catalog.Stored) {
	groups, hasRefusal := candidatesOf(adoptable, want), namespacesWithRefusals(want)
	matched = map[string][]*catalog.Stored{}
	for _, stored := range adoptable {
		c, assigned := groups[groupOf(stored)], *stored
		switch wanted := c.wanted[hostPort{stored.Address, stored.Port}]; {
		case wanted != nil:
			assigned.Service, assigned.Key = wanted.Shared.Service, wanted.Key
		case hasRefusal[catalog.NamespaceOf(stored.Service)]:
			waiting = append(waiting, stored)
			continue
		case c.first != "":
			assigned.Service = c.first
		default:
			leftovers = append(leftovers, stored)
			continue
		}
		matched[assigned.Service] = append(matched[assigned.Service], &assigned)
	}
	return matched, leftovers, waiting
}

// namespacesWithRefusals includes the frozen ones.
func namespacesWithRefusals(want map[string]*desired.Service) map[string]bool {
	namespaces := map[string]bool{}
	for name, service := range want {
		if service.Refused() {
			namespaces[catalog.NamespaceOf(name)] = true
		}
	}
	return namespaces
}

// candidatesOf looks at the endpoints only of Services that have something to adopt:
// while one adoption keeps failing, it runs for every change in the cluster.
func candidatesOf(adoptable []*catalog.Stored, want map[string]*desired.Service) map[group]*candidates {
	groups := map[group]*candidates{}
	for _, stored := range adoptable {
		if groups[groupOf(stored)] == nil {
			groups[groupOf(stored)] = &candidates{wanted: map[hostPort]*catalog.Wanted{}}
		}
	}
	for name, service := range want {
		if service.Refused() {
			continue
		}
		if c := groups[group{catalog.NamespaceOf(name), service.Shared.Name}]; c != nil {
			c.add(name, service)
		}
	}
	return groups
}

// add gives the same result in any order. A per-port instance adopts nothing,
// because a release would then remove what consul-k8s had registered.
func (c *candidates) add(name string, service *desired.Service) {
	c.first = min(cmp.Or(c.first, name), name)
	for _, wanted := range service.Wanted {
		at := hostPortOf(wanted)
		other := c.wanted[at]
		if wanted.Endpoint.GetPortName() == "" &&
			(other == nil || cmp.Or(cmp.Compare(name, other.Shared.Service), cmp.Compare(wanted.Key, other.Key)) < 0) {
			c.wanted[at] = wanted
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
			changes = append(changes, removal(old))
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
	return changes
}
