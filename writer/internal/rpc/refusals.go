package rpc

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/trust"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/fleet"
)

// attend is Fleet.Attend that keeps the list of refusals up to date.
func (h *Handlers) attend(ctx context.Context, hello *rollcallv1.Hello, limits desired.Limits, report *cluster.Report, taken func(*fleet.Stream)) error {
	accepted := false
	err := h.fleet.Attend(ctx, hello, limits, report, func(s *fleet.Stream) {
		accepted = true
		h.refusals.Accepted(hello)
		taken(s)
	})
	if reason := refusalIn(err); !accepted && reason != rollcallv1.HelloRefusalReason_HELLO_REFUSAL_REASON_UNSPECIFIED {
		h.noteRefusal(ctx, hello, reason, err)
	}
	return err
}

// refusalIn gives no reason for an outage, nor for a watcher that has lost to another
// of its cluster. A record that cannot be read is reported with its cluster.
func refusalIn(err error) rollcallv1.HelloRefusalReason {
	for _, detail := range status.Convert(err).Details() {
		if _, ok := detail.(*rollcallv1.ProbeResponse); ok {
			return rollcallv1.HelloRefusalReason_HELLO_REFUSAL_REASON_DATACENTER
		}
	}
	switch {
	case status.Code(err) == codes.AlreadyExists:
		return rollcallv1.HelloRefusalReason_HELLO_REFUSAL_REASON_DUPLICATE
	case errors.Is(err, catalog.ErrAgentNode):
		return rollcallv1.HelloRefusalReason_HELLO_REFUSAL_REASON_NODE
	case errors.Is(err, consul.ErrDenied):
		return rollcallv1.HelloRefusalReason_HELLO_REFUSAL_REASON_TOKEN
	}
	return rollcallv1.HelloRefusalReason_HELLO_REFUSAL_REASON_UNSPECIFIED
}

func (h *Handlers) noteRefusal(ctx context.Context, hello *rollcallv1.Hello, reason rollcallv1.HelloRefusalReason, refusal error) {
	if caller, err := trust.CallerOf(ctx); err == nil {
		h.refusals.Note(caller, hello, reason, status.Convert(refusal).Message())
	}
}

// visibleRefusals filters by ID only if the caller has named one. So a cluster also sees
// that its certificate was refused under an ID that is not its own.
func (h *Handlers) visibleRefusals(ctx context.Context, clusterID string, named bool) []*rollcallv1.HelloRefusal {
	caller, err := trust.CallerOf(ctx)
	if err != nil {
		return nil
	}
	if !named {
		clusterID = ""
	}
	return h.refusals.VisibleTo(caller, clusterID)
}

// withRefusal tells why a cluster has no record. It stays NOT_FOUND, because a released
// CLI takes any other answer to hold the cluster.
func withRefusal(err error, refusals []*rollcallv1.HelloRefusal) error {
	if status.Code(err) != codes.NotFound || len(refusals) == 0 {
		return err
	}
	last := refusals[len(refusals)-1]
	return status.Errorf(codes.NotFound, "cluster %q has no record in Consul, and its watcher was refused: %s", last.GetClusterId(), last.GetMessage())
}
