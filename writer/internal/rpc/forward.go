package rpc

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/trust"
	"github.com/rollcall/rollcall/writer/internal/relay"
)

// A relayed call costs Raft entries, so the calls of anyone but an admin are limited to this rate and burst.
const relayRate, relayBurst = 20, 500

type message[T any] interface {
	*T
	proto.Message
}

// callPeer makes the call of ctx again on another writer. A failure on the way is Unavailable.
func callPeer[Response any, Message message[Response]](ctx context.Context, h *Handlers, session, address string, request proto.Message, take func(Message) error) (err error) {
	if caller := callerOf(ctx); caller.Role != trust.Admin {
		err = h.relayLimit(caller).Wait(ctx)
	}
	if err == nil {
		err = relay.Call(ctx, h.exchange, session, request, take)
	}
	if _, isStatus := status.FromError(err); isStatus {
		return err
	}
	return peerError{fmt.Errorf("cannot ask the writer at %s through Consul: %w", address, err)}
}

// relayLimit returns a caller's limiter. It drops the limiters that are full again, since short-lived
// clusters come and go.
func (h *Handlers) relayLimit(caller trust.Caller) *rate.Limiter {
	for other, limit := range h.relayLimits.Range {
		if other != caller && limit.(*rate.Limiter).Tokens() >= relayBurst {
			h.relayLimits.Delete(other)
		}
	}
	limit, _ := h.relayLimits.LoadOrStore(caller, rate.NewLimiter(relayRate, relayBurst))
	return limit.(*rate.Limiter)
}

type peerError struct{ error }

func (e peerError) Unwrap() error              { return e.error }
func (e peerError) GRPCStatus() *status.Status { return status.New(codes.Unavailable, e.Error()) }

// forwardingAdmin forwards an order that needs a cluster's stream to the writer that has the stream. That
// writer serves it with adminService, so no order is forwarded twice.
type forwardingAdmin struct{ adminService }

type clusterRequest interface {
	proto.Message
	GetClusterId() string
}

// forward passes an order on if this writer's own answer is a Redirect. The caller has then been authorized.
func forward[Response any, Message message[Response]](ctx context.Context, h *Handlers, request clusterRequest, own error, take func(Message) error) error {
	redirect := status.Convert(own).Proto()
	clusterID := rules.CleanClusterID(request.GetClusterId())
	// The admin of one cluster's sync-catalog must not control the streams of other clusters.
	if !isRedirect(own) || !h.fleet.Serves(clusterID) {
		return own
	}
	return h.serve(ctx, func(ctx context.Context) error {
		entry, err := h.fleet.Read(ctx, clusterID)
		if err != nil {
			return err
		} else if !h.fleet.Elsewhere(entry) {
			return status.Error(codes.Unavailable, "the cluster's stream has just moved or ended; try again")
		}
		err = callPeer(ctx, h, entry.Session, entry.Writer, request, take)
		if errors.Is(err, relay.ErrNotAccepted) {
			redirect.Message = fmt.Sprintf("%v. It has the stream of cluster %q; %s", err, clusterID, h.fleet.CureForSilentPeer())
			return status.ErrorProto(redirect)
		} else if errors.As(err, new(peerError)) {
			return status.Errorf(codes.Unavailable, "%v. It had taken the order, and may have carried it out; `rollcall status %s` tells", err, clusterID)
		}
		return err
	})
}

func isRedirect(err error) bool {
	return slices.ContainsFunc(status.Convert(err).Details(), func(detail any) bool {
		_, is := detail.(*rollcallv1.Redirect)
		return is
	})
}

// into returns a function that keeps a call's one response.
func into[Response any](kept **Response) func(*Response) error {
	return func(response *Response) error {
		*kept = response
		return nil
	}
}

func (h forwardingAdmin) Resync(ctx context.Context, request *rollcallv1.ResyncRequest) (*rollcallv1.ResyncResponse, error) {
	response, err := h.adminService.Resync(ctx, request)
	err = forward(ctx, h.Handlers, request, err, into(&response))
	return response, err
}

func (h forwardingAdmin) Handover(ctx context.Context, request *rollcallv1.HandoverRequest) (*rollcallv1.HandoverResponse, error) {
	response, err := h.adminService.Handover(ctx, request)
	err = forward(ctx, h.Handlers, request, err, into(&response))
	return response, err
}

func (h forwardingAdmin) Reap(request *rollcallv1.ReapRequest, call rollcallv1.AdminService_ReapServer) error {
	return forward(call.Context(), h.Handlers, request, h.adminService.Reap(request, call), call.Send)
}

func (h forwardingAdmin) Drain(request *rollcallv1.DrainRequest, call rollcallv1.AdminService_DrainServer) error {
	return forward(call.Context(), h.Handlers, request, h.adminService.Drain(request, call), call.Send)
}

func (h forwardingAdmin) Undrain(request *rollcallv1.UndrainRequest, call rollcallv1.AdminService_UndrainServer) error {
	return forward(call.Context(), h.Handlers, request, h.adminService.Undrain(request, call), call.Send)
}
