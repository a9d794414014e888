package plan

import (
	"maps"
	"slices"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// A watcher that may not read a namespace cannot even name its Services, so its snapshot
// refuses the namespace as a whole. Only Consul knows which Services that means.

// frozen reports whether a Service is in a namespace that the last snapshot refused.
func (s *State) frozen(service string) bool {
	return s.want[rules.WholeNamespace(catalog.NamespaceOf(service))] != nil
}

// tendFrozen refuses each dirty Service of a frozen namespace that is not described. Every
// stored Service is dirty after a snapshot, and when a read first shows it.
func (s *State) tendFrozen() {
	refused := map[string]*desired.Service{}
	for service := range s.dirty {
		if s.want[service] == nil && s.frozen(service) {
			refused[service] = &desired.Service{} // The namespace has the one rejection.
		}
	}
	if len(refused) > 0 {
		maps.Copy(refused, s.want)
		s.want = refused
	}
}

// Refuses reports whether a Service's instances stay as they are, since it or its namespace is refused.
func (s *State) Refuses(service string) bool { return s.want[service].Refused() }

// maxUnfollowed bounds a record.
const maxUnfollowed = 100

// unfollowed returns what the record must list, so that no drain's guard counts on
// checks that have stopped following their pods. Frozen namespaces get the first places.
func (in *Input) unfollowed() []string {
	var namespaces, services []string
	for service, want := range in.want {
		switch {
		case !want.Refused():
		case service == rules.WholeNamespace(catalog.NamespaceOf(service)):
			namespaces = append(namespaces, service)
		case !in.frozen(service) && len(in.Stored.Of(service)) > 0:
			services = append(services, service)
		}
	}
	slices.Sort(namespaces)
	slices.Sort(services)
	all := append(namespaces, services...)
	return all[:min(len(all), maxUnfollowed)]
}

// recordsRefusal reports whether a record lists a Service, or its namespace, as unfollowed.
func recordsRefusal(rec record.Record, service string) bool {
	return slices.Contains(rec.Unfollowed, service) || slices.Contains(rec.Unfollowed, rules.WholeNamespace(catalog.NamespaceOf(service)))
}
