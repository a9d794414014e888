// Package rpc holds the gRPC handlers. They authorize the caller, turn messages
// into calls and errors into statuses, and know nothing of Consul.
package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/trust"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/contain"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/fleet"
	"github.com/rollcall/rollcall/writer/internal/inspect"
	"github.com/rollcall/rollcall/writer/internal/machine"
	"github.com/rollcall/rollcall/writer/internal/record"
	"github.com/rollcall/rollcall/writer/internal/relay"
)

// messageTimeout is how long the writer waits for a message outside a lease. It is
// generous because the message may be typed by hand.
const messageTimeout = time.Minute

// Handlers serves SyncService, ImportService, InspectService and AdminService.
type Handlers struct {
	// Imports is nil if the writer serves none. Set it before Register.
	Imports *Imports
	// Monitor logs and measures what needs attention.
	Monitor *inspect.Monitor

	fleet    *fleet.Fleet
	changes  *inspect.Changes
	refusals *inspect.Refusals
	calls    *calls
	limits   func(*rollcallv1.Hello) (desired.Limits, error)

	exchange    *relay.Exchange
	relayLimits sync.Map // by trust.Caller, a *rate.Limiter
}

// New returns the handlers. An error of limits denies a cluster the permission to sync.
func New(f *fleet.Fleet, changes *inspect.Changes, maxStreams int, limits func(*rollcallv1.Hello) (desired.Limits, error)) *Handlers {
	h := &Handlers{fleet: f, changes: changes, refusals: inspect.NewRefusals(f.Address), calls: newCalls(maxStreams), limits: limits}
	h.Monitor, h.exchange = &inspect.Monitor{Fleet: f, Refusals: h.refusals}, relay.New(f.Env.Consul, f.Session)
	rollcallv1.RegisterInspectServiceServer(h.exchange, peerInspect{Handlers: h})
	rollcallv1.RegisterAdminServiceServer(h.exchange, adminService{Handlers: h})
	return h
}

// Run runs the fleet and the monitor, and answers other writers, until ctx ends.
func (h *Handlers) Run(ctx context.Context) {
	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(func() { h.exchange.Run(ctx) })
	beside.Go(func() { h.Monitor.Run(ctx) })
	h.fleet.Run(ctx, h.Close)
}

func (h *Handlers) Register(server grpc.ServiceRegistrar) {
	rollcallv1.RegisterSyncServiceServer(server, syncService{Handlers: h})
	rollcallv1.RegisterImportServiceServer(server, importService{Handlers: h})
	rollcallv1.RegisterInspectServiceServer(server, inspectService{Handlers: h})
	rollcallv1.RegisterAdminServiceServer(server, forwardingAdmin{adminService{Handlers: h}})
}

// admit receives a hello, checks all about it that needs no Consul, and fills in its defaults.
func (h *Handlers) admit(ctx context.Context, action trust.Action, receive receiver) (hello *rollcallv1.Hello, limits desired.Limits, err error) {
	first, err := receiveInTime(ctx, receive)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, limits, err
	}
	refuse := func(reason rollcallv1.HelloRefusalReason, err error) error {
		if action == trust.Sync { // A refused plan keeps no cluster out of Consul, so it is not noted.
			h.noteRefusal(ctx, first.GetHello(), reason, err)
		}
		return err
	}
	hello, err = desired.Hello(first.GetHello())
	if err != nil {
		return nil, limits, refuse(rollcallv1.HelloRefusalReason_HELLO_REFUSAL_REASON_INVALID, err)
	}
	if err := trust.Authorize(ctx, action, hello.GetClusterId()); err != nil {
		return nil, limits, refuse(rollcallv1.HelloRefusalReason_HELLO_REFUSAL_REASON_CERTIFICATE, err)
	}
	limits, err = h.limits(hello)
	if err != nil {
		return nil, limits, refuse(rollcallv1.HelloRefusalReason_HELLO_REFUSAL_REASON_POLICY, status.Error(codes.PermissionDenied, err.Error()))
	}
	return hello, limits, nil
}

type receiver = func() (*rollcallv1.SyncRequest, error)

// receiveInTime leaves a goroutine behind until the call's handler has returned.
func receiveInTime[Message any](ctx context.Context, receive func() (*Message, error)) (*Message, error) {
	var message *Message
	done := make(chan error, 1)
	go func() {
		done <- contain.Run(func() (err error) {
			message, err = receive()
			return err
		})
	}()
	select {
	case err := <-done:
		return message, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-time.After(messageTimeout):
		return nil, status.Errorf(codes.DeadlineExceeded, "no message came for %v", messageTimeout)
	}
}

// authorize cleans a cluster ID as people type it, and checks the caller's right to it.
func authorize(ctx context.Context, action trust.Action, clusterID string) (string, error) {
	clusterID = rules.CleanClusterID(clusterID)
	if err := rules.ClusterID(clusterID); err != nil {
		return "", status.Error(codes.InvalidArgument, err.Error())
	}
	return clusterID, trust.Authorize(ctx, action, clusterID)
}

// statusOf turns the error that ends a call into a gRPC status. What is not
// named here comes from Consul or the way there, and is worth another try.
func (h *Handlers) statusOf(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = context.Cause(ctx)
	}
	if _, ok := status.FromError(err); ok {
		return err
	}
	if contain.Panicked(err) {
		contain.Report(h.fleet.Env.Log, err)
		return status.Error(codes.Internal, "the writer ran into a bug; see its log")
	}
	code := codes.Unavailable
	switch {
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return status.FromContextError(err).Err()
	case errors.Is(err, record.ErrLost), errors.Is(err, cluster.ErrExpired):
		code = codes.Aborted
	case errors.Is(err, consul.ErrDenied), errors.Is(err, record.ErrUnreadable),
		errors.Is(err, catalog.ErrAgentNode), errors.Is(err, machine.ErrNotCurrent):
		code = codes.FailedPrecondition
	case errors.As(err, new(*url.Error)):
		// Without this prefix, the error would read as a fault of the caller's own connection.
		err = fmt.Errorf("the writer's request to Consul failed: %w", err)
	}
	return status.Error(code, err.Error())
}
