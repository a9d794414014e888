package desired

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// snapshot gathers chunks apart from the current state, which only its end replaces.
type snapshot struct {
	*state
	endpoints int // as sent, repeats included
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
		if err := s.apply(update); err != nil {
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
