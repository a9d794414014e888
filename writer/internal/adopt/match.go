package adopt

import (
	"cmp"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// group is all that an instance of consul-k8s reveals of its Service: the namespace and the Consul name.
type group struct{ namespace, name string }

func groupOf(stored *catalog.Stored) group {
	return group{rules.NamespaceOf(stored.Service), stored.Name}
}

type hostPort struct {
	address string
	port    int
}

// candidates are the Services that could adopt a group: those with its name and namespace.
type candidates struct {
	// refused and described name the alphabetically first refused Service and the first described one.
	refused, described string
	wanted             map[hostPort]*catalog.Wanted
	// at has a wanted endpoint for each address. ports and first also cover blank and left-out endpoints.
	at    map[string]*catalog.Wanted
	ports map[int]bool
	first *catalog.Wanted
}

// matching is what is known of the unmarked instances. It never changes once it is in use.
type matching struct {
	// instances holds them by Service, and by "namespace/" those that have no owner.
	instances map[string][]*catalog.Stored
	// unsure holds the namespaces in which a Service is refused, and may have any Consul name.
	unsure map[string]bool
	// portChanges holds the Services whose ports adoption would change.
	portChanges map[string]PortChange
}

// match finds the owner of each unmarked instance. An instance at a wanted address and port gets that
// endpoint's key, and so is marked in place or removed as a duplicate. An instance that matches only a
// Service's name and namespace counts as a departed endpoint of that Service, provided that it was last
// written before adoption began. A Service with an endpoint at the instance's address is preferred. The
// other instances have no owner.
//
// A refused Service with no known Consul name may own any instance in its namespace. There, a described
// Service gets no instance by its name alone, and the namespace is unsure if any instance is left over.
func match(unmarked []*catalog.Stored, want desired.Cluster, scope record.Adoption) matching {
	began := scope.Index
	m := matching{map[string][]*catalog.Stored{}, map[string]bool{}, map[string]PortChange{}}
	groups, nameless := candidatesOf(unmarked, want)
	for _, stored := range unmarked {
		g, owned := groupOf(stored), *stored
		c := groups[g]
		owned.Service, owned.Key = g.namespace+"/", 0
		switch wanted := c.wanted[hostPort{stored.Address, stored.Port}]; {
		case wanted != nil:
			owned.Service, owned.Key = wanted.Shared.Service, wanted.Key
		case stored.ModifyIndex <= began && c.refused != "":
			owned.Service = c.refused
		case stored.ModifyIndex <= began && c.at[stored.Address] != nil:
			owned.Service = c.at[stored.Address].Shared.Service
		case nameless[g.namespace]:
			m.unsure[g.namespace] = true
		case stored.ModifyIndex <= began && c.described != "":
			owned.Service = c.described
		}
		m.instances[owned.Service] = append(m.instances[owned.Service], &owned)
		// Once the move is over, a leftover whose address is gone must not refuse a new Service of its name.
		inUse := scope.Pending || c.at[stored.Address] != nil
		if owner := want[owned.Service]; stored.ModifyIndex <= began && inUse && owner != nil && !owner.Refused() {
			if change := c.portChange(stored); change != (PortChange{}) {
				m.portChanges[owned.Service] = m.portChanges[owned.Service].and(change)
			}
		}
	}
	return m
}

// candidatesOf looks at the endpoints only of Services that have something to adopt. It also
// returns the namespaces that have a refusal without a name, the frozen ones included.
func candidatesOf(unmarked []*catalog.Stored, want desired.Cluster) (groups map[group]*candidates, nameless map[string]bool) {
	if len(unmarked) == 0 {
		return nil, nil
	}
	groups, nameless = map[group]*candidates{}, map[string]bool{}
	for _, stored := range unmarked {
		if groups[groupOf(stored)] == nil {
			groups[groupOf(stored)] = &candidates{wanted: map[hostPort]*catalog.Wanted{}, at: map[string]*catalog.Wanted{}, ports: map[int]bool{}}
		}
	}
	for name, service := range want {
		namespace := rules.NamespaceOf(name)
		if service.Name == "" {
			nameless[namespace] = true
		} else if c := groups[group{namespace, service.Name}]; c != nil {
			c.add(name, service)
		}
	}
	return groups, nameless
}

// add gives the same result in any order. A per-port instance adopts nothing,
// because a release would then remove what consul-k8s had registered.
func (c *candidates) add(name string, service *desired.Service) {
	first := &c.described
	if service.Refused() {
		first = &c.refused
	}
	*first = min(cmp.Or(*first, name), name)
	for _, wanted := range service.Wanted {
		if e := wanted.Endpoint; e.GetPortName() == "" {
			at := hostPort{e.GetAddress(), int(e.GetPort())}
			c.wanted[at], c.at[at.address] = least(c.wanted[at], wanted), least(c.at[at.address], wanted)
		}
	}
	for described := range service.Described() {
		if e := described.Endpoint; e.GetPortName() == "" {
			c.ports[int(e.GetPort())], c.first = true, least(c.first, described)
		}
	}
}

// least returns the endpoint that sorts first by Service and key. a may be nil.
func least(a, b *catalog.Wanted) *catalog.Wanted {
	if a == nil || cmp.Or(cmp.Compare(b.Shared.Service, a.Shared.Service), cmp.Compare(b.Key, a.Key)) < 0 {
		return b
	}
	return a
}
