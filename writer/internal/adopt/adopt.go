// Package adopt gives the unmarked instances of consul-k8s an owner. From then on they
// are planned, kept and removed like the Service's own.
package adopt

import (
	"maps"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// Adoption tracks which Service owns each instance of consul-k8s. It never ends, because consul-k8s may
// run again and register more.
type Adoption struct {
	// Scope says which instances are considered. Its Index is fixed at the first Match.
	Scope record.Adoption
	// KeepsPorts refuses each Service whose first sync would change its ports.
	KeepsPorts bool

	fixed bool
	matching
	owned int
}

// New returns the adoption for a hello's node and sync tag. The tag may be empty. A different node or tag
// starts a new adoption, so that a wrong first start can be corrected.
func New(node, tag string, recorded record.Adoption) Adoption {
	if tag == "" || tag == recorded.Tag && strings.EqualFold(node, recorded.Node) {
		return Adoption{Scope: recorded, fixed: true}
	}
	return Adoption{Scope: record.Adoption{Node: node, Tag: tag}}
}

// Of returns the unmarked instances of a Service or, for "namespace/", those that have no owner.
func (a *Adoption) Of(service string) []*catalog.Stored { return a.instances[service] }

// Owned counts the unmarked instances that have an owner.
func (a *Adoption) Owned() int { return a.owned }

// Adopted returns the unmarked instances that have an owner.
func (a *Adoption) Adopted() (owned []*catalog.Stored) {
	for _, instances := range a.instances {
		if !instances[0].Ownerless() {
			owned = append(owned, instances...)
		}
	}
	return owned
}

// Unsure reports whether the ownerless instances of "namespace/" may belong to a refused Service.
func (a *Adoption) Unsure(service string) bool {
	namespace, ownerless := strings.CutSuffix(service, "/")
	return ownerless && a.unsure[namespace]
}

// PortChanges returns the Services that Vet refuses. The caller must not change the map.
func (a *Adoption) PortChanges() map[string]PortChange { return a.portChanges }

// Vet returns what a Service wants, or a refusal if adoption would change the Service's ports.
func (a *Adoption) Vet(service string, want *desired.Service) *desired.Service {
	if change, found := a.portChanges[service]; found && want != nil && !want.Refused() {
		return want.Refuse(change.String())
	}
	return want
}

// Match finds the owners anew in the namespaces of some Services. It returns the Services
// whose unmarked instances have changed. It replaces its maps, so a copy of the Adoption stays as it was.
func (a *Adoption) Match(stored *catalog.Inventory, want desired.Cluster, services []string) (changed []string) {
	var unmarked map[string]*catalog.Stored
	if node := stored.Node(a.Scope.Node); node != nil {
		unmarked = node.Adoptable
	}
	namespaces := map[string]bool{}
	if !a.fixed {
		for _, instance := range unmarked {
			a.Scope.Index = max(a.Scope.Index, instance.ModifyIndex)
		}
		a.fixed, a.Scope.Pending = true, true
	}
	defer func() { a.Scope.Pending = a.Scope.Pending && a.owned+len(a.unsure) > 0 }()
	if len(unmarked)+len(a.instances) == 0 {
		return nil
	}
	for _, service := range services {
		namespaces[rules.NamespaceOf(service)] = true
	}
	var found []*catalog.Stored
	for _, instance := range unmarked {
		if namespaces[rules.NamespaceOf(instance.Service)] {
			found = append(found, instance)
		}
	}
	slices.SortFunc(found, func(x, y *catalog.Stored) int { return strings.Compare(x.ID, y.ID) })
	next := match(found, want, a.Scope)
	// A Service that has a marked instance is already being synced, so a refusal would come too late.
	maps.DeleteFunc(next.portChanges, func(service string, _ PortChange) bool { return !a.KeepsPorts || len(stored.Of(service)) > 0 })
	return a.replace(namespaces, next)
}

// replace stores a new matching for some namespaces, and returns the Services whose instances have changed.
func (a *Adoption) replace(namespaces map[string]bool, m matching) (changed []string) {
	next, unsure := m.instances, m.unsure
	for service, instances := range a.instances {
		if !namespaces[rules.NamespaceOf(service)] {
			next[service] = instances
			if change, found := a.portChanges[service]; found {
				m.portChanges[service] = change
			}
		} else if next[service] == nil {
			changed = append(changed, service)
		}
	}
	for namespace := range maps.Keys(a.unsure) {
		if !namespaces[namespace] {
			unsure[namespace] = true
		}
	}
	a.owned = 0
	for service, instances := range next {
		namespace := rules.NamespaceOf(service)
		same := func(x, y *catalog.Stored) bool { return *x == *y }
		if namespaces[namespace] && (unsure[namespace] != a.unsure[namespace] || m.portChanges[service] != a.portChanges[service] ||
			!slices.EqualFunc(instances, a.instances[service], same)) {
			changed = append(changed, service)
		}
		if !instances[0].Ownerless() {
			a.owned += len(instances)
		}
	}
	a.matching = m
	return changed
}
