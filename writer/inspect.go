package writer

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/trust"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/record"
)

const (
	// maxListed bounds each list in the description of a cluster.
	maxListed = 1000
	// describeAtOnce keeps inspection from crowding out the reads of streams.
	describeAtOnce = 2
)

type inspectService struct {
	rollcallv1.UnimplementedInspectServiceServer
	w *Writer
}

// authorize cleans a cluster ID as people type it, and checks the caller's right to it.
func authorize(ctx context.Context, action trust.Action, clusterID string) (string, error) {
	clusterID = strings.ToLower(strings.TrimSpace(clusterID))
	if err := rules.ClusterID(clusterID); err != nil {
		return "", status.Error(codes.InvalidArgument, err.Error())
	}
	return clusterID, trust.Authorize(ctx, action, clusterID)
}

// scope returns the one cluster that a call may see, or "" for all.
func scope(ctx context.Context, clusterID string) (string, error) {
	if clusterID != "" {
		return authorize(ctx, trust.Inspect, clusterID)
	}
	caller, err := trust.CallerOf(ctx)
	if err != nil || caller.Role != trust.Cluster {
		return "", err
	}
	return authorize(ctx, trust.Inspect, caller.Name)
}

// entries returns the records that a call asks for and may see.
func (s inspectService) entries(ctx context.Context, requested string) ([]record.Entry, error) {
	clusterID, err := scope(ctx, requested)
	if err != nil {
		return nil, err
	}
	if clusterID == "" {
		return record.List(ctx, s.w.env.Consul)
	}
	switch entry, err := record.Read(ctx, s.w.env.Consul, clusterID); {
	case entry.Index != 0:
		return []record.Entry{entry}, nil
	case err == nil && requested != "":
		return nil, notFound(clusterID)
	default:
		return nil, err
	}
}

func (s inspectService) ListClusters(ctx context.Context, request *rollcallv1.ListClustersRequest) (*rollcallv1.ListClustersResponse, error) {
	entries, err := s.entries(ctx, request.GetClusterId())
	if err != nil {
		return nil, s.w.statusOf(ctx, err)
	}
	clusters := make([]*rollcallv1.Cluster, len(entries))
	var group errgroup.Group
	group.SetLimit(describeAtOnce)
	for i, entry := range entries {
		group.Go(func() error {
			clusters[i] = s.w.describe(ctx, entry)
			return ctx.Err()
		})
	}
	return &rollcallv1.ListClustersResponse{Clusters: clusters}, s.w.statusOf(ctx, group.Wait())
}

// describe answers from the stream if this writer has it, and else from Consul.
func (w *Writer) describe(ctx context.Context, entry record.Entry) *rollcallv1.Cluster {
	if entry.Err != nil {
		return &rollcallv1.Cluster{Id: entry.Cluster, Error: entry.Err.Error()}
	}
	described := w.describeRecord(entry)
	var known cluster.Status
	if s := w.streams.of(entry); s != nil {
		var standing cluster.Standing
		known, standing = s.loop.Report().Status()
		described.Stream = s.describe(standing)
	}
	if !known.Loaded {
		var err error
		if known.Summary, err = cluster.Summarize(ctx, w.env, entry); err != nil {
			described.Error = err.Error()
		}
	}
	described.Services, described.Instances = count(known.Services), count(known.Instances)
	described.Leftovers, described.LeftoverCount = head(known.Leftovers)
	if hold := described.GetHold(); hold != nil {
		hold.Services, hold.ServiceCount = head(slices.Sorted(slices.Values(known.Held)))
		hold.InstanceCount = count(known.HeldInstances)
	}
	return described
}

func (w *Writer) describeRecord(entry record.Entry) *rollcallv1.Cluster {
	described := &rollcallv1.Cluster{
		Id:         entry.Cluster,
		Uid:        entry.UID,
		State:      rollcallv1.LeaseState_LEASE_STATE_LIVE,
		Connected:  w.connected(entry),
		Writer:     entry.Writer,
		Watcher:    entry.Watcher,
		Term:       timestamp(entry.Term),
		Lease:      &rollcallv1.LeasePolicy{Ttl: durationpb.New(entry.Lease.TTL), ExpireAfter: durationpb.New(entry.Lease.ExpireAfter)},
		StaleSince: timestamp(entry.StaleSince),
		Nodes:      entry.Nodes,
	}
	for wire, action := range staleActions {
		if action == entry.Lease.OnStale {
			described.Lease.OnStale = wire
		}
	}
	if !entry.StaleSince.IsZero() {
		if described.State = rollcallv1.LeaseState_LEASE_STATE_STALE; entry.Lease.ExpireAfter > 0 {
			described.ExpiresAt = timestamp(entry.StaleSince.Add(entry.Lease.ExpireAfter))
		}
	}
	if !entry.HeldSince.IsZero() {
		described.Hold = &rollcallv1.Hold{Since: timestamp(entry.HeldSince), Until: timestamp(entry.HeldSince.Add(w.env.ReapHold))}
	}
	return described
}

func (s *stream) describe(standing cluster.Standing) *rollcallv1.StreamStatus {
	described := &rollcallv1.StreamStatus{
		ConnectedAt:   timestamp(s.since),
		RenewedAt:     timestamp(s.loop.Renewed()),
		AckedSequence: standing.Acked,
		Lag:           durationpb.New(s.lag(standing)),
		Trouble:       standing.Trouble,
	}
	described.ReceivedSequence, _ = s.inbox.Received()
	described.Rejections, described.RejectionCount = head(s.loop.Report().Rejections())
	return described
}

// head returns as much of a list as a description holds, and the list's length.
func head[T any](list []T) ([]T, uint32) { return list[:min(len(list), maxListed)], count(len(list)) }

func count(n int) uint32 { return uint32(min(max(n, 0), math.MaxInt32)) }

// timestamp leaves a zero time unset.
func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}
