package keep

import (
	"net/netip"
	"slices"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	limits "github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/plan"
)

// evidence says what is known of the endpoint behind an instance. A snapshot replaces the deltas before
// it. So if a snapshot loses a whole Service before a pod's removal is committed, that pod is as unknown
// as the Service's other pods.
func (s *service) evidence(stored *catalog.Stored, outgoing bool) plan.Evidence {
	switch {
	case outgoing && stored.Check.IsSilenced(): // The new cluster's hello does not end the old one's silence.
		return plan.Unready
	case outgoing: // The new cluster cannot know of the old one's pods.
		return plan.Unknown
	case s.deleted():
		return plan.Gone
	case s.Want == nil || !s.Want.Known: // The snapshot that lacks the Service may itself be the mistake.
		return plan.Unknown
	}
	w := s.witness()
	ready, listed := w.addresses[stored.Address]
	complete := w.listsPods
	switch {
	case stored.Host != "" && stored.Pod == "" && stored.MayHave(catalog.Look{Targeted: true, Added: true}):
		ready, listed = w.nodes[stored.Host]
		complete = complete || w.kinds[catalog.NodePort]
	case !listed && w.isShared(stored) && w.hasMoved(stored):
		return plan.Gone
	case !listed && w.isShared(stored):
		return plan.Readiness(w.anyReady)
	}
	switch {
	case listed:
		return plan.Readiness(ready)
	case complete:
		return plan.Gone
	case !w.anyReady:
		return plan.Unready
	}
	return plan.Unknown
}

// witness is what a Service's endpoints say of its pods, whatever their names and ports.
type witness struct {
	// addresses and nodes say where an endpoint is, and whether any there is ready.
	addresses, nodes map[string]bool
	// fixed holds the backend addresses that stand for all pods, and whether each is also an endpoint's address.
	fixed map[string]bool
	kinds map[rollcallv1.EndpointKind]bool
	// shared has the Look of each endpoint that stands for all pods, and whether any endpoint with that Look is blank.
	shared       map[catalog.Look]bool
	ingressPorts []int
	anyReady     bool
	// handMade is set if an endpoint of a slice names no pod or node.
	handMade bool
	// listsPods is set if a pod that is not among the addresses is gone.
	listsPods bool
}

func witnessOf(want *desired.Service) *witness {
	w := &witness{addresses: map[string]bool{}, nodes: map[string]bool{}, fixed: map[string]bool{}, shared: map[catalog.Look]bool{}, kinds: map[rollcallv1.EndpointKind]bool{}}
	for wanted := range want.Described() {
		w.add(wanted.Endpoint)
	}
	for _, e := range want.Backends {
		w.add(e)
	}
	w.listsPods = w.kinds[catalog.Pod] || w.kinds[catalog.Backend] || len(w.kinds) == 0
	return w
}

func (w *witness) add(e *rollcallv1.Endpoint) {
	ready := e.GetReady()
	_, isEndpoint := w.addresses[e.GetAddress()] // Backends come last.
	w.addresses[e.GetAddress()] = w.addresses[e.GetAddress()] || ready
	w.nodes[e.GetNodeName()] = w.nodes[e.GetNodeName()] || ready
	w.kinds[e.GetKind()], w.anyReady = true, w.anyReady || ready
	switch kind := e.GetKind(); {
	case kind == catalog.Backend && e.GetRefKind() == limits.SharedBackend:
		w.fixed[e.GetAddress()] = isEndpoint
	case kind == catalog.Backend && e.GetRefKind() == limits.BalancerBackend:
		added := catalog.Look{Added: true}
		w.shared[added] = w.shared[added] || e.GetAddressUnknown()
	case kind == catalog.Pod, kind == catalog.Backend:
		w.handMade = w.handMade || !catalog.LookOf(e).Targeted
	case kind != catalog.NodePort:
		w.shared[catalog.LookOf(e)] = w.shared[catalog.LookOf(e)] || e.GetAddressUnknown()
	}
	if e.GetKind() == catalog.Ingress {
		w.ingressPorts = append(w.ingressPorts, int(e.GetPort()))
	}
}

// hasMoved reports whether the Service has other addresses of an instance's kind, and none that is blank.
func (w *witness) hasMoved(stored *catalog.Stored) bool {
	anyBlank, has := w.shared[catalog.Look{Added: stored.Check.Added()}]
	return has && !anyBlank
}

// fixedAddress reports whether an instance is at a shared address that the Service still has, such as its
// cluster IP, and whether the Service still exports the address. In Consul such an instance looks like a
// load balancer's.
func (s *service) fixedAddress(stored *catalog.Stored) (has, exports bool) {
	if !stored.Targeted && len(s.Want.Backends) > 0 {
		exports, has = s.witness().fixed[stored.Address]
	}
	return has, exports
}

func (s *service) noLongerExports(stored *catalog.Stored) bool {
	has, exports := s.fixedAddress(stored)
	return has && !exports
}

// isShared reports whether an instance stands for all of a Service's pods. An Ingress's instance looks
// like a hand-made endpoint's, but can be mistaken for one only if the Service has hand-made endpoints.
func (w *witness) isShared(stored *catalog.Stored) bool {
	_, notAnIP := netip.ParseAddr(stored.Address)
	return !stored.Targeted && (stored.Check.Added() || !w.handMade || notAnIP != nil || slices.Contains(w.ingressPorts, stored.Port))
}
