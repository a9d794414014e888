// Package rpc holds the gRPC handlers. They authorize the caller, turn messages
// into calls and errors into statuses, and know nothing of Consul.
package rpc

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/trust"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/fleet"
	"github.com/rollcall/rollcall/writer/internal/inspect"
)

// messageTimeout is how long the writer waits for a message outside a lease. It is
// generous because the message may be typed by hand.
const messageTimeout = time.Minute

// Handlers serves SyncService, InspectService and AdminService.
type Handlers struct {
	fleet   *fleet.Fleet
	changes *inspect.Changes
	calls   *calls
	limits  func(*rollcallv1.Hello) (desired.Limits, error)
}

// New returns the handlers. An error of limits denies a cluster the permission to sync.
func New(f *fleet.Fleet, changes *inspect.Changes, maxStreams int, limits func(*rollcallv1.Hello) (desired.Limits, error)) *Handlers {
	return &Handlers{fleet: f, changes: changes, calls: newCalls(maxStreams), limits: limits}
}

// Register adds the services to a server.
func (h *Handlers) Register(server grpc.ServiceRegistrar) {
	rollcallv1.RegisterSyncServiceServer(server, syncService{Handlers: h})
	rollcallv1.RegisterInspectServiceServer(server, inspectService{Handlers: h})
	rollcallv1.RegisterAdminServiceServer(server, adminService{Handlers: h})
}

// admit receives a hello, checks all about it that needs no Consul, and fills in its defaults.
func admit[T interface{ GetHello() *rollcallv1.Hello }](ctx context.Context, h *Handlers, action trust.Action, receive func() (T, error),
) (hello *rollcallv1.Hello, limits desired.Limits, err error) {
	first, err := receiveInTime(ctx, receive)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, limits, err
	}
	hello, err = desired.Hello(first.GetHello())
	if err != nil {
		return nil, limits, err
	}
	if err := trust.Authorize(ctx, action, hello.GetClusterId()); err != nil {
		return nil, limits, err
	}
	limits, err = h.limits(hello)
	if err != nil {
		return nil, limits, status.Error(codes.PermissionDenied, err.Error())
	}
	return hello, limits, nil
}

// receiveInTime leaves a goroutine behind until the call's handler has returned.
func receiveInTime[T any](ctx context.Context, receive func() (T, error)) (none T, _ error) {
	var message T
	done := make(chan error, 1)
	go func() {
		var err error
		message, err = receive()
		done <- err
	}()
	select {
	case err := <-done:
		return message, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	case <-time.After(messageTimeout):
		return none, status.Errorf(codes.DeadlineExceeded, "no message came for %v", messageTimeout)
	}
}

// authorize cleans a cluster ID as people type it, and checks the caller's right to it.
func authorize(ctx context.Context, action trust.Action, clusterID string) (string, error) {
	clusterID = strings.ToLower(strings.TrimSpace(clusterID))
	if err := rules.ClusterID(clusterID); err != nil {
		return "", status.Error(codes.InvalidArgument, err.Error())
	}
	return clusterID, trust.Authorize(ctx, action, clusterID)
}
