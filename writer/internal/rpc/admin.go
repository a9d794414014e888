package rpc

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/trust"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/fleet"
	"github.com/rollcall/rollcall/writer/internal/inspect"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/store"
)

type adminService struct {
	rollcallv1.UnimplementedAdminServiceServer
	*Handlers
}

func (h adminService) Resync(ctx context.Context, request *rollcallv1.ResyncRequest) (*rollcallv1.ResyncResponse, error) {
	response := &rollcallv1.ResyncResponse{}
	err := h.withStream(ctx, request.GetClusterId(), func(ctx context.Context, s *fleet.Stream) error {
		snapshot := s.Inbox.NextSnapshot()
		s.Report.RequestSnapshot("an operator asked for a resync")
		select {
		case <-snapshot:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		received, _ := s.Inbox.Received()
		if err := s.Report.AwaitAck(ctx, received); err != nil {
			return err
		}
		entry, err := h.fleet.Read(ctx, s.Cluster)
		response.Cluster = inspect.Cluster(ctx, h.fleet, entry, false)
		return err
	})
	return response, h.statusOf(ctx, err)
}

func (h adminService) Reap(request *rollcallv1.ReapRequest, call rollcallv1.AdminService_ReapServer) error {
	send := func(p *rollcallv1.Progress) error { return call.Send(&rollcallv1.ReapResponse{Progress: p}) }
	return h.relay(call.Context(), request.GetClusterId(), send, func(ctx context.Context, progress store.Progress) error {
		return h.withStream(ctx, request.GetClusterId(), func(ctx context.Context, s *fleet.Stream) error {
			if !request.GetDryRun() {
				h.logOrder(ctx, s.Cluster)
			}
			return s.Reap(ctx, request.GetDryRun(), progress)
		})
	})
}

// withStream works on a cluster's stream, for as long as that lasts.
func (h adminService) withStream(ctx context.Context, clusterID string, work func(context.Context, *fleet.Stream) error) error {
	clusterID, err := authorize(ctx, trust.Administer, clusterID)
	if err != nil {
		return err
	}
	s, err := h.fleet.StreamFor(ctx, clusterID)
	if err != nil {
		return err
	}
	return s.Do(ctx, work)
}

func (h adminService) Purge(request *rollcallv1.PurgeRequest, call rollcallv1.AdminService_PurgeServer) error {
	send := func(p *rollcallv1.Progress) error { return call.Send(&rollcallv1.PurgeResponse{Progress: p}) }
	return h.end(call.Context(), trust.Purge, cluster.Job{Goal: cluster.Purge}, request, request.GetClusterUid(), send)
}

func (h adminService) Release(request *rollcallv1.ReleaseRequest, call rollcallv1.AdminService_ReleaseServer) error {
	send := func(p *rollcallv1.Progress) error { return call.Send(&rollcallv1.ReleaseResponse{Progress: p}) }
	return h.end(call.Context(), trust.Administer, cluster.Job{Goal: cluster.Release}, request, "", send)
}

type endRequest interface {
	GetClusterId() string
	GetDryRun() bool
}

// end does a job that ends a cluster, or previews it.
func (h adminService) end(ctx context.Context, action trust.Action, job cluster.Job, request endRequest, uid string, send func(*rollcallv1.Progress) error) error {
	clusterID, err := authorize(ctx, action, request.GetClusterId())
	if err != nil {
		return err
	}
	job.ByCluster = callerOf(ctx).Role == trust.Cluster
	return h.relay(ctx, clusterID, send, func(ctx context.Context, progress store.Progress) error {
		if request.GetDryRun() {
			return h.fleet.PreviewEnd(ctx, clusterID, uid, job, progress)
		}
		return h.fleet.End(ctx, clusterID, uid, job, func() { h.logOrder(ctx, clusterID) }, progress)
	})
}

// logOrder records who had a cluster changed.
func (h adminService) logOrder(ctx context.Context, clusterID string, details ...any) {
	method, _ := grpc.Method(ctx)
	fields := []any{"order", strings.ToLower(path.Base(method)), "cluster", clusterID, "caller", callerOf(ctx).String()}
	h.fleet.Env.Log.Info("carrying out an order", append(fields, details...)...)
}

// callerOf returns the caller of a method that has been authorized.
func callerOf(ctx context.Context) trust.Caller {
	caller, _ := trust.CallerOf(ctx)
	return caller
}

// relay runs long work and sends its progress. The work never waits for the caller.
func (h *Handlers) relay(ctx context.Context, clusterID string, send func(*rollcallv1.Progress) error,
	work func(context.Context, store.Progress) error,
) error {
	return h.serve(ctx, func(ctx context.Context) (err error) {
		b := &progressBuffer{cluster: rules.CleanClusterID(clusterID), news: make(chan struct{}, 1)}
		done := h.calls.work(func() error { return work(ctx, b.add) })
		for finished := false; !finished; {
			select {
			case <-b.news:
			case err = <-done:
				finished = true
			}
			if err := b.flush(send); err != nil {
				return err
			}
		}
		if err == nil && b.sent == 0 {
			return send(&rollcallv1.Progress{})
		}
		return err
	})
}

// progressBuffer gathers progress until it is sent.
type progressBuffer struct {
	cluster string
	news    chan struct{}
	sent    int

	mu      sync.Mutex
	pending []plan.Change
	left    int
}

func (b *progressBuffer) add(changes []plan.Change, left int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pending, b.left = append(b.pending, changes...), left
	select {
	case b.news <- struct{}{}:
	default:
	}
}

func (b *progressBuffer) flush(send func(*rollcallv1.Progress) error) error {
	b.mu.Lock()
	pending, total := b.pending, b.sent+len(b.pending)+b.left
	b.pending = nil
	b.mu.Unlock()
	for changes := range slices.Chunk(pending, perMessage) {
		b.sent += len(changes)
		if err := send(&rollcallv1.Progress{Changes: describeChanges(b.cluster, changes), Done: inspect.Count(b.sent), Total: inspect.Count(total)}); err != nil {
			return err
		}
	}
	return nil
}
