// Package desired turns a watcher's messages into the state that they describe,
// checking each against the protocol. Its errors are gRPC statuses.
package desired

import (
	"iter"
	"slices"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/catalog"
)

// Cluster is what a cluster wants, by Service.
type Cluster map[string]*Service

// Of returns nil for a Service that the cluster lacks. A watcher that may not read a
// namespace cannot name its Services, so any Service there counts as refused.
func (c Cluster) Of(service string) *Service {
	if want := c[service]; want != nil || c[rules.WholeNamespace(rules.NamespaceOf(service))] == nil {
		return want
	}
	return &Service{} // The rejection is reported once, for the namespace.
}

// Service is what a cluster wants for one Service. It never changes once made. Its
// methods take nil for a Service that the cluster lacks.
type Service struct {
	// Shared is nil if the Service is refused.
	Shared *catalog.Shared
	// Name is the Consul name. A refusal may have none.
	Name string
	// Wanted endpoints become instances. Blank endpoints have no address, and LeftOut endpoints have a fault.
	Wanted, Blank, LeftOut []*catalog.Wanted
	// Backends only tell what is ready. All endpoints of a refused Service are here.
	Backends []*rollcallv1.Endpoint
	// Known is set if the state of the pods is known. Only a refusal may leave it unset.
	Known    bool
	Problems []Problem
	// Tickets are those of all endpoints, also of a Service that the writer refuses. They are in order.
	Tickets []uint64

	names  []Name
	unsure bool
	// guess is Definition.guess: the fault for which the watcher used a default.
	guess string
}

// Name is a Consul name under which a Service has endpoints.
type Name struct {
	Folded string
	// Wanted and LeftOut say whether the name has any wanted endpoint, and any left-out endpoint.
	Wanted, LeftOut bool
	Looks           []catalog.Look

	port string
}

// Problem is why a Service, or a part of it, is not synced.
type Problem struct {
	Reason  rollcallv1.RejectionReason
	Message string
	// FromWatcher is set if the watcher reported the problem, and so need not be told of it.
	FromWatcher bool
}

func (s *Service) add(wanted *catalog.Wanted, leftOut bool) {
	e := wanted.Endpoint
	i := slices.IndexFunc(s.names, func(n Name) bool { return n.port == e.GetPortName() })
	if i < 0 {
		i, s.names = len(s.names), append(s.names, Name{Folded: catalog.Fold(wanted.Name()), port: e.GetPortName()})
	}
	name := &s.names[i]
	if look := wanted.Look(); !slices.Contains(name.Looks, look) {
		name.Looks = append(name.Looks, look)
	}
	switch {
	case leftOut:
		s.LeftOut, name.LeftOut = append(s.LeftOut, wanted), true
	case e.GetAddressUnknown():
		s.Blank = append(s.Blank, wanted)
	default:
		s.Wanted, name.Wanted = append(s.Wanted, wanted), true
	}
	s.unsure = s.unsure || wanted.Unsure()
}

// Refused reports whether the Service cannot be described.
func (s *Service) Refused() bool { return s != nil && s.Shared == nil }

// Emptied reports whether the Service is gone, or is described with no endpoint but backends.
func (s *Service) Emptied() bool { return !s.Refused() && len(s.Names()) == 0 }

// Unsure reports whether any endpoint lacks its preferred address.
func (s *Service) Unsure() bool { return s != nil && s.unsure }

// Names is in no order.
func (s *Service) Names() []Name {
	if s == nil {
		return nil
	}
	return s.names
}

// Under returns the zero Name if the Service has no endpoint under a folded Consul name.
func (s *Service) Under(folded string) Name {
	for _, name := range s.Names() {
		if name.Folded == folded {
			return name
		}
	}
	return Name{}
}

// Described yields the wanted, the blank and the left-out endpoints.
func (s *Service) Described() iter.Seq[*catalog.Wanted] {
	return func(yield func(*catalog.Wanted) bool) {
		if s == nil {
			return
		}
		for _, list := range [...][]*catalog.Wanted{s.Wanted, s.Blank, s.LeftOut} {
			for _, wanted := range list {
				if !yield(wanted) {
					return
				}
			}
		}
	}
}

// Beside checks a Service against its stored instances. If the watcher used a default in place of a bad
// value, and the default would lose a stored Consul name or port, Beside returns a refusal.
func (s *Service) Beside(stored []*catalog.Stored) *Service {
	if s == nil || s.guess == "" {
		return s
	}
	type namedPort struct {
		name string
		port int
	}
	described := map[namedPort]bool{}
	for wanted := range s.Described() {
		described[namedPort{catalog.Fold(wanted.Name()), int(wanted.Endpoint.GetPort())}] = true
	}
	for _, instance := range stored {
		if !described[namedPort{catalog.Fold(instance.Name), instance.Port}] {
			return s.Refuse(s.guess)
		}
	}
	return s
}

// Refuse returns the Service as refused for a cause.
func (s *Service) Refuse(cause string) *Service {
	return s.refuse(Problem{Reason: rollcallv1.RejectionReason_REJECTION_REASON_REFUSED, Message: cause})
}

// refuse returns a refusal that still tells what is ready.
func (s *Service) refuse(problem Problem) *Service {
	refused := &Service{Name: s.Name, Backends: slices.Clip(s.Backends), Known: true, Problems: []Problem{problem}, Tickets: s.Tickets}
	if rules.ConsulName(s.Name) != nil {
		refused.Name = ""
	}
	for wanted := range s.Described() {
		refused.Backends = append(refused.Backends, wanted.Endpoint)
	}
	return refused
}
