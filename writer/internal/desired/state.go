package desired

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/catalog"
)

const (
	// maxBytes bounds the encoded size of a cluster's state, and of one delta.
	maxBytes = 512 << 20
	// headroom lets a stream describe any single Service, so that a Service that is too large is rejected
	// without ending the stream. It exceeds the 150,000 pods that Kubernetes supports in a cluster.
	headroom = 200_000
)

type Limits struct {
	Cluster string
	// MaxInstances is enforced by package limit. A stream may describe twice as many endpoints or Services,
	// plus headroom.
	MaxInstances int
	// AllowsName and DeniesTag may be nil.
	AllowsName func(namespace, consulName string) bool
	DeniesTag  func(tag string) bool
}

type usage struct{ services, endpoints, bytes int }

func (u usage) plus(v usage, sign int) usage {
	return usage{u.services + sign*v.services, u.endpoints + sign*v.endpoints, u.bytes + sign*v.bytes}
}

func (l Limits) admit(u usage) error {
	switch {
	case (max(u.endpoints, u.services)-headroom+1)/2 > l.MaxInstances:
		return status.Errorf(codes.ResourceExhausted, "cluster %q has more than %d endpoints or Services, and the writer allows it %d instances",
			l.Cluster, 2*l.MaxInstances+headroom, l.MaxInstances)
	case u.bytes > maxBytes:
		return status.Errorf(codes.ResourceExhausted, "cluster %q takes more than %d MiB to describe", l.Cluster, maxBytes>>20)
	}
	return nil
}

// state is a whole cluster. It is of no use after an error.
type state struct {
	limits Limits
	drafts map[string]*draft
	used   usage
}

func newState(limits Limits) *state {
	return &state{limits: limits, drafts: map[string]*draft{}}
}

// apply takes in an update. If the Service has a draft in an earlier state, the two share whatever is equal,
// so that a snapshot does not double the cluster's memory. earlier may be nil, and is not changed.
func (s *state) apply(update *rollcallv1.ServiceUpdate, earlier *draft) error {
	if err := checkUpdate(update); err != nil {
		return err
	}
	name := update.GetService()
	d := s.drafts[name]
	s.used = s.used.plus(d.usage(), -1)
	if d == nil {
		d = &draft{}
	}
	switch news := update.GetState().(type) {
	case *rollcallv1.ServiceUpdate_Removal:
		delete(s.drafts, name)
		return nil
	case *rollcallv1.ServiceUpdate_Refusal:
		d.refuse(news.Refusal)
	case *rollcallv1.ServiceUpdate_Definition:
		d.define(s.limits, name, news.Definition, earlier)
	default:
		if d.shared == nil && (!d.refused || slices.ContainsFunc(update.GetEndpoints(), becomesInstance)) {
			return status.Errorf(codes.FailedPrecondition, "service %q has no definition; send one with or before its endpoints", name)
		}
	}
	for _, endpoint := range update.GetEndpoints() {
		d.upsert(s.limits, endpoint, earlier)
	}
	for _, endpoint := range update.GetRemovedEndpoints() {
		d.remove(endpoint)
	}
	s.drafts[name] = d
	s.used = s.used.plus(d.usage(), +1)
	return nil
}

func becomesInstance(e *rollcallv1.Endpoint) bool {
	return e.GetKind() != catalog.Backend
}

// checkUpdate finds what is wrong with an update whatever came before it.
func checkUpdate(update *rollcallv1.ServiceUpdate) error {
	name := update.GetService()
	freezes := rules.IsWholeNamespace(name) && update.GetRefusal() != nil
	if err := rules.Service(name); err != nil && !freezes {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	for _, endpoints := range [][]*rollcallv1.Endpoint{update.GetEndpoints(), update.GetRemovedEndpoints()} {
		for _, endpoint := range endpoints {
			if update.GetRemoval() != nil || update.GetRefusal() != nil && becomesInstance(endpoint) {
				return status.Errorf(codes.InvalidArgument, "service %q has endpoints beside a refusal or a removal", name)
			}
			if _, known := rollcallv1.EndpointKind_name[int32(endpoint.GetKind())]; !known {
				return status.Errorf(codes.InvalidArgument, "service %q has an endpoint of unknown kind %d", name, endpoint.GetKind())
			}
		}
	}
	return nil
}

// snapshot gathers chunks apart from the current state, which only its end replaces.
type snapshot struct {
	*state
	earlier   map[string]*draft // those of the current state
	endpoints int               // as sent, repeats included
	began     time.Time
}

func (s *snapshot) add(chunk *rollcallv1.SnapshotChunk) error {
	for _, update := range chunk.GetServices() {
		name := update.GetService()
		switch {
		case update.GetRemoval() != nil || len(update.GetRemovedEndpoints()) > 0:
			return status.Errorf(codes.InvalidArgument, "service %.140q has a removal inside a snapshot; leave out what is gone", name)
		case update.GetState() != nil && s.drafts[name] != nil:
			return status.Errorf(codes.InvalidArgument, "service %q is defined or refused twice in one snapshot", name)
		}
		if err := s.apply(update, s.earlier[name]); err != nil {
			return err
		}
		s.endpoints += len(update.GetEndpoints())
		if err := s.limits.admit(s.used); err != nil {
			return err
		}
	}
	return nil
}

func (s *snapshot) complete(end *rollcallv1.SnapshotEnd) error {
	if int(end.GetServiceCount()) != len(s.drafts) || int(end.GetEndpointCount()) != s.endpoints {
		return status.Errorf(codes.InvalidArgument,
			"the snapshot's end has service_count %d and endpoint_count %d, but its chunks had %d and %d",
			end.GetServiceCount(), end.GetEndpointCount(), len(s.drafts), s.endpoints)
	}
	return nil
}
