package writer

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/trust"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/lease"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

var errStreamEnded = status.Error(codes.Aborted, "the cluster's stream ended meanwhile; try again")

type adminService struct {
	rollcallv1.UnimplementedAdminServiceServer
	w *Writer
}

func (s adminService) Resync(ctx context.Context, request *rollcallv1.ResyncRequest) (*rollcallv1.ResyncResponse, error) {
	response := &rollcallv1.ResyncResponse{}
	err := s.withStream(ctx, request.GetClusterId(), func(ctx context.Context, st *stream) error {
		snapshot := st.inbox.NextSnapshot()
		st.loop.Report().RequestSnapshot("an operator asked for a resync")
		select {
		case <-snapshot:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		received, _ := st.inbox.Received()
		if err := st.loop.Report().AwaitAck(ctx, received); err != nil {
			return err
		}
		entry, err := record.Read(ctx, s.w.env.Consul, st.cluster)
		response.Cluster = s.w.describe(ctx, entry)
		return err
	})
	return response, s.w.statusOf(ctx, err)
}

func (s adminService) Reap(request *rollcallv1.ReapRequest, call rollcallv1.AdminService_ReapServer) error {
	send := func(p *rollcallv1.Progress) error { return call.Send(&rollcallv1.ReapResponse{Progress: p}) }
	return s.w.relay(call.Context(), request.GetClusterId(), send, func(ctx context.Context, progress cluster.Progress) error {
		return s.withStream(ctx, request.GetClusterId(), func(ctx context.Context, st *stream) error {
			if !request.GetDryRun() {
				s.logOrder(ctx, st.cluster)
			}
			return st.loop.Reap(ctx, request.GetDryRun(), progress)
		})
	})
}

// withStream works on a cluster's stream, for as long as that lasts.
func (s adminService) withStream(ctx context.Context, clusterID string, work func(context.Context, *stream) error) error {
	clusterID, err := authorize(ctx, trust.Administer, clusterID)
	if err != nil {
		return err
	}
	entry, err := record.Read(ctx, s.w.env.Consul, clusterID)
	st := s.w.streams.of(entry)
	switch {
	case err != nil:
		return err
	case entry.Index == 0:
		return notFound(clusterID)
	case st == nil && s.w.foreign(entry):
		return redirect(entry)
	case st == nil && s.w.connected(entry):
		return status.Errorf(codes.FailedPrecondition,
			"the stream of cluster %q is on another writer that also calls itself %q, or on this one before its restart; try again, and give each writer its own --advertise-address",
			clusterID, entry.Writer)
	case st == nil:
		return status.Errorf(codes.FailedPrecondition, "no watcher of cluster %q is connected; start one or, if the cluster is gone, run rollcall purge", clusterID)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-st.ended:
			cancel(errStreamEnded)
		case <-ctx.Done():
		}
	}()
	return work(ctx, st)
}

func (s adminService) Purge(request *rollcallv1.PurgeRequest, call rollcallv1.AdminService_PurgeServer) error {
	send := func(p *rollcallv1.Progress) error { return call.Send(&rollcallv1.PurgeResponse{Progress: p}) }
	return s.end(call.Context(), trust.Purge, cluster.Purge, request, request.GetClusterUid(), send)
}

func (s adminService) Release(request *rollcallv1.ReleaseRequest, call rollcallv1.AdminService_ReleaseServer) error {
	send := func(p *rollcallv1.Progress) error { return call.Send(&rollcallv1.ReleaseResponse{Progress: p}) }
	return s.end(call.Context(), trust.Administer, cluster.Release, request, "", send)
}

type endRequest interface {
	GetClusterId() string
	GetDryRun() bool
}

// end does a job that ends a cluster, or previews it.
func (s adminService) end(ctx context.Context, action trust.Action, job cluster.Job, request endRequest, uid string, send func(*rollcallv1.Progress) error) error {
	clusterID, err := authorize(ctx, action, request.GetClusterId())
	if err != nil {
		return err
	}
	return s.w.relay(ctx, clusterID, send, func(ctx context.Context, progress cluster.Progress) error {
		if !request.GetDryRun() {
			if err := s.w.presence.await(ctx); err != nil {
				return err
			}
			return s.w.runJob(ctx, clusterID, job, progress, func(entry record.Entry) (record.Record, error) {
				err := s.w.mayEnd(entry, uid)
				if err == nil {
					s.logOrder(ctx, clusterID)
				}
				return entry.Record, err
			})
		}
		entry, err := record.Read(ctx, s.w.env.Consul, clusterID)
		if err != nil {
			return err
		}
		// A dry run is most useful before the watcher is stopped.
		entry.Session = ""
		if err := s.w.mayEnd(entry, uid); err != nil {
			return err
		}
		changes, err := job.Preview(ctx, s.w.env, entry)
		progress(changes, 0)
		return err
	})
}

// logOrder records who had instances removed or released.
func (s adminService) logOrder(ctx context.Context, clusterID string) {
	caller, _ := trust.CallerOf(ctx) // It has been authorized.
	method, _ := grpc.Method(ctx)
	s.w.env.Log.Info("carrying out an order", "order", strings.ToLower(path.Base(method)), "cluster", clusterID, "caller", caller.String())
}

func (w *Writer) mayEnd(entry record.Entry, uid string) error {
	switch {
	case entry.Index == 0:
		return notFound(entry.Cluster)
	case uid != "" && uid != entry.UID:
		return status.Errorf(codes.AlreadyExists, "cluster ID %q belongs to the cluster with UID %q (watcher %q), not %.140q, so nothing was purged",
			entry.Cluster, entry.UID, entry.Watcher, uid)
	case w.connected(entry):
		return status.Errorf(codes.FailedPrecondition,
			"watcher %q of cluster %q is connected to writer %q and would register everything again; stop it first. If that writer was killed, wait %v",
			entry.Watcher, entry.Cluster, entry.Writer, 2*consul.SessionTTL)
	}
	return nil
}

// NodePurge says what PurgeNode removes.
type NodePurge struct {
	// The cluster whose own instances go, wherever they are.
	ClusterID, ClusterUID string
	// Unmarked instances of consul-k8s go if they are on Node, have SyncTag and
	// match Filter, an expression in Consul's filter language that may be empty.
	Node, SyncTag, Filter string
}

// PurgeNode purges a cluster along with what consul-k8s registered for it, and
// returns how many instances it removed. It needs neither Run nor a record.
func (w *Writer) PurgeNode(ctx context.Context, purge NodePurge) (removed int, err error) {
	if err := errors.Join(rules.ClusterID(purge.ClusterID), rules.NodeName(purge.Node)); err != nil {
		return 0, err
	}
	job := cluster.PurgeWith(purge.Node, purge.SyncTag, purge.Filter)
	// Find a bad filter before anything is written.
	if _, err := job.Preview(ctx, w.env, record.Entry{Cluster: purge.ClusterID}); err != nil {
		return 0, fmt.Errorf("finding the instances to purge: %w", err)
	}
	progress := func(changes []plan.Change, _ int) { removed += len(changes) }
	err = w.runJob(ctx, purge.ClusterID, job, progress, func(entry record.Entry) (record.Record, error) {
		if entry.Index != 0 {
			return entry.Record, w.mayEnd(entry, purge.ClusterUID)
		}
		// The record is there only to be the fence. Should the job be cut short, it expires.
		return record.Record{UID: purge.ClusterUID, Lease: lease.Policy{TTL: rules.DefaultLeaseTTL, OnStale: lease.Keep, ExpireAfter: rules.DefaultExpireAfter}}, nil
	})
	return removed, err
}
