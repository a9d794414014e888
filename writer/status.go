package writer

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// statusOf turns the error that ends a call into a gRPC status. What is not
// named here comes from Consul or the way there, and is worth another try.
func (w *Writer) statusOf(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = context.Cause(ctx)
	}
	if _, ok := status.FromError(err); ok {
		return err
	}
	if bug, ok := errors.AsType[panicked](err); ok {
		w.env.Log.Error("recovered from a bug; please report it", "error", bug)
		return status.Error(codes.Internal, "the writer ran into a bug; see its log")
	}
	code := codes.Unavailable
	switch {
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return status.FromContextError(err).Err()
	case errors.Is(err, record.ErrLost), errors.Is(err, cluster.ErrExpired):
		code = codes.Aborted
	case errors.Is(err, consul.ErrDenied), errors.Is(err, record.ErrUnreadable),
		errors.Is(err, cluster.ErrAgentNode), errors.Is(err, cluster.ErrNotCurrent):
		code = codes.FailedPrecondition
	case errors.As(err, new(*url.Error)):
		// Bare, it would read as a fault of the caller's own connection.
		err = fmt.Errorf("the writer's request to Consul failed: %w", err)
	}
	return status.Error(code, err.Error())
}

// redirect names the writer that has a cluster's stream.
func redirect(entry record.Entry) error {
	plain := status.Newf(codes.FailedPrecondition, "the stream of cluster %q is on writer %q; ask that one", entry.Cluster, entry.Writer)
	detailed, err := plain.WithDetails(&rollcallv1.Redirect{Writer: entry.Writer})
	if err != nil {
		return plain.Err()
	}
	return detailed.Err()
}

func notFound(clusterID string) error {
	return status.Errorf(codes.NotFound, "cluster %q has no record in Consul; rollcall status lists those that have", clusterID)
}

func otherUID(entry record.Entry, uid string) error {
	return status.Errorf(codes.AlreadyExists,
		"cluster ID %q belongs to the cluster with UID %q (watcher %q), and this one has UID %q. "+
			"Give it another --cluster-id or, if the first is gone for good, run rollcall purge %s",
		entry.Cluster, entry.UID, entry.Watcher, uid, entry.Cluster)
}
