package plan

import (
	"maps"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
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
