package rpc

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/contain"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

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
	if bug, ok := errors.AsType[contain.Panic](err); ok {
		h.fleet.Env.Log.Error("recovered from a bug; please report it", "error", bug)
		return status.Error(codes.Internal, "the writer ran into a bug; see its log")
	}
	code := codes.Unavailable
	switch {
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return status.FromContextError(err).Err()
	case errors.Is(err, record.ErrLost), errors.Is(err, cluster.ErrExpired):
		code = codes.Aborted
	case errors.Is(err, consul.ErrDenied), errors.Is(err, record.ErrUnreadable),
		errors.Is(err, catalog.ErrAgentNode), errors.Is(err, plan.ErrNotCurrent):
		code = codes.FailedPrecondition
	case errors.As(err, new(*url.Error)):
		// Bare, it would read as a fault of the caller's own connection.
		err = fmt.Errorf("the writer's request to Consul failed: %w", err)
	}
	return status.Error(code, err.Error())
}
