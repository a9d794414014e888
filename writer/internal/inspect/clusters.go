// Package inspect describes clusters, instances and changes, for people and for
// Prometheus. It never writes.
package inspect

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/contain"
	"github.com/rollcall/rollcall/writer/internal/fleet"
	"github.com/rollcall/rollcall/writer/internal/record"
)

const (
	// maxListed bounds each list in the description of a cluster.
	maxListed = 1000
	// describeAtOnce keeps inspection from crowding out the reads of streams.
	describeAtOnce = 2
	// maxSpared names fit into one message.
	maxSpared = 10_000
)

// entriesOf returns one cluster's entry, or all for "". It is an error that a cluster
// has no record only if the caller has named it.
func entriesOf(ctx context.Context, f *fleet.Fleet, clusterID string, named bool) ([]record.Entry, error) {
	if clusterID == "" {
		entries, _, err := record.List(ctx, f.Env.Consul, 0, 0)
		return entries, err
	}
	switch entry, err := f.Read(ctx, clusterID); {
	case entry.Index != 0:
		return []record.Entry{entry}, nil
	case err == nil && named:
		return nil, fleet.NoRecord(clusterID)
	default:
		return nil, err
	}
}

// Heard is what a writer knows beside Consul and its own streams.
type Heard struct {
	Refusals []*rollcallv1.HelloRefusal
	// Peers has the other writers' answers, by Consul session. It is nil if they were not asked.
	Peers map[string]Answer
}

// Answer has the clusters whose streams another writer has, or why it did not tell.
type Answer struct {
	Clusters []*rollcallv1.Cluster
	Err      error
}

// Clusters describes one cluster, or all for "". Even with an error, the response has the refusals.
func Clusters(ctx context.Context, f *fleet.Fleet, clusterID string, named bool, heard Heard) (*rollcallv1.ListClustersResponse, error) {
	clusters, err := describeAll(ctx, f, clusterID, named, heard.Peers)
	refusals := inForce(heard.Refusals, clusters)
	for _, described := range clusters {
		account{Cluster: described}.addCopies(refusals)
	}
	response := &rollcallv1.ListClustersResponse{Clusters: clusters, Refusals: refusals, AllWriters: heard.Peers != nil}
	for _, peer := range heard.Peers {
		if peer.Err != nil {
			response.Unanswered = append(response.Unanswered, rules.ErrorText(peer.Err))
		}
	}
	slices.Sort(response.Unanswered)
	return response, err
}

func describeAll(ctx context.Context, f *fleet.Fleet, clusterID string, named bool, peers map[string]Answer) ([]*rollcallv1.Cluster, error) {
	alive, err := f.Alive(ctx)
	if err != nil {
		return nil, err
	}
	entries, err := entriesOf(ctx, f, clusterID, named && !alive[clusterID])
	if err != nil {
		return nil, err
	}
	clusters := make([]*rollcallv1.Cluster, len(entries))
	var group errgroup.Group
	group.SetLimit(describeAtOnce)
	for i, entry := range entries {
		isAlive, peer := alive[entry.Cluster], peers[entry.Session]
		delete(alive, entry.Cluster)
		if clusters[i] = withID(entry.Cluster, peer.Clusters); clusters[i] != nil {
			continue
		}
		contain.Go(&group, func() error {
			clusters[i] = Cluster(ctx, f, entry, isAlive)
			if peers != nil && clusters[i].GetConnected() && clusters[i].GetStream() == nil {
				cause, cure := "its stream has just moved", "try again"
				if peer.Err != nil {
					cause, cure = rules.ErrorText(peer.Err), f.CureForSilentPeer()
				}
				account{Cluster: clusters[i]}.add("WriterSilent", nil, "lag and rejections are unknown: "+cause, cure)
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for id := range alive {
		if clusterID == "" || clusterID == id {
			lost := account{Cluster: &rollcallv1.Cluster{Id: id, Alive: true}}
			lost.Stuck = rules.ConditionText(lost.add("NoRecord", nil, "Consul has no record of the cluster and lacks its instances, as after a wipe", cureForAlive))
			clusters = append(clusters, lost.Cluster)
		}
	}
	slices.SortFunc(clusters, func(a, b *rollcallv1.Cluster) int { return cmp.Compare(a.GetId(), b.GetId()) })
	return clusters, nil
}

// withID returns nil if no cluster has the ID.
func withID(id string, ordered []*rollcallv1.Cluster) *rollcallv1.Cluster {
	if i, found := slices.BinarySearchFunc(ordered, id, func(c *rollcallv1.Cluster, id string) int { return cmp.Compare(c.GetId(), id) }); found {
		return ordered[i]
	}
	return nil
}

// Records describes one cluster, or all for "", without reading a node.
func Records(ctx context.Context, f *fleet.Fleet, clusterID string, named bool) (clusters []*rollcallv1.Cluster, _ error) {
	entries, err := entriesOf(ctx, f, clusterID, named)
	for _, entry := range entries {
		clusters = append(clusters, describe(f, entry, false, func() *cluster.Summary { return nil }).Cluster)
	}
	return clusters, err
}

// Attended describes the clusters whose streams this writer has, or only the given one.
func Attended(ctx context.Context, f *fleet.Fleet, clusterID string) (clusters []*rollcallv1.Cluster, _ error) {
	entries, err := entriesOf(ctx, f, clusterID, false)
	for _, entry := range entries {
		if f.StreamOf(entry) != nil {
			clusters = append(clusters, Cluster(ctx, f, entry, false))
		}
	}
	return clusters, err
}

// Cluster answers from the stream if this writer has it, and else from Consul.
func Cluster(ctx context.Context, f *fleet.Fleet, entry record.Entry, alive bool) *rollcallv1.Cluster {
	var err error
	described := describe(f, entry, alive, func() (summary *cluster.Summary) {
		summary, err = cluster.Summarize(ctx, f.Env, entry)
		return summary
	})
	if err != nil {
		described.addUnreadable(err)
	}
	return described.Cluster
}

func (a account) addUnreadable(err error) {
	a.Error = rules.ConditionText(a.add("Unreadable", nil, rules.ErrorText(err), ""))
}

// describe gives a cluster with its conditions. It calls stored unless a stream of this writer has a summary.
func describe(f *fleet.Fleet, entry record.Entry, alive bool, stored func() *cluster.Summary) account {
	if entry.Err != nil {
		a := account{Cluster: &rollcallv1.Cluster{Id: entry.Cluster}}
		a.addUnreadable(entry.Err)
		return a
	}
	a, stuck, canReap := account{Cluster: describeRecord(f, entry)}, f.Stuck(entry), false
	a.Alive, a.Stuck = alive && !a.GetConnected(), rules.ConditionText(stuck)
	describeSeen(a.Cluster, f, entry)
	var rejections []*rollcallv1.Rejection
	if s := f.StreamOf(entry); s != nil {
		a.status, rejections = s.Report.Status(), s.Report.Rejections()
		a.Stream, canReap = describeStream(s, a.status), a.status.Summary != nil && !entry.Stale() && !s.InDoubt()
		a.Stream.Rejections, a.Stream.RejectionCount = head(rejections)
	}
	if a.status.Summary == nil {
		a.status.Summary = stored()
	}
	if summary := a.status.Summary; summary != nil {
		a.Services, a.Instances = Count(summary.Services), Count(summary.Instances)
		describeKept(a.Cluster, summary.Kept)
	}
	a.addAbsence()
	a.addTwins()
	if stuck != nil {
		a.add(stuck.GetReason(), stuck.GetSince(), "stuck: "+stuck.GetMessage(), stuck.GetCure())
	} else if a.status.Trouble != "" {
		a.add("CannotCommit", timestamp(a.status.TroubleSince), "the writer cannot commit: "+a.status.Trouble, "")
	}
	a.addKept(canReap)
	a.addServices(rejections)
	return a
}

func describeRecord(f *fleet.Fleet, entry record.Entry) *rollcallv1.Cluster {
	described := &rollcallv1.Cluster{
		Id:         entry.Cluster,
		Uid:        entry.UID,
		State:      rollcallv1.LeaseState_LEASE_STATE_LIVE,
		Connected:  f.Connected(entry),
		Writer:     entry.Writer,
		Watcher:    entry.Watcher,
		Term:       timestamp(entry.Term),
		Lease:      &rollcallv1.LeasePolicy{Ttl: durationpb.New(entry.Lease.TTL), ExpireAfter: durationpb.New(entry.Lease.ExpireAfter)},
		StaleSince: timestamp(entry.StaleSince),
		Nodes:      entry.Nodes,
		Settings:   entry.Settings,

		StaleTwins:   f.StaleTwins(entry),
		Drains:       Drains(entry.Drains...),
		SuccessorUid: entry.Successor,
		PutBack:      entry.Seen.PutBack,
		PutBackAt:    timestamp(entry.Seen.PutBackAt),
	}
	if entry.Silence != nil {
		described.Silence = Drains(*entry.Silence)[0]
	}
	for _, drain := range append(slices.Clip(described.Drains), described.Silence) {
		if drain != nil {
			drain.SparedNames, _ = head(drain.SparedNames)
		}
	}
	if handover := entry.Handover; handover.From != "" {
		described.Handover = &rollcallv1.Handover{FromUid: handover.From}
	}
	for wire, action := range fleet.StaleActions {
		if action == entry.Lease.OnStale {
			described.Lease.OnStale = wire
		}
	}
	if entry.Stale() {
		described.State = rollcallv1.LeaseState_LEASE_STATE_STALE
		if entry.Lease.ExpireAfter > 0 && !entry.Expired {
			described.ExpiresAt = timestamp(entry.StaleSince.Add(entry.Lease.ExpireAfter))
		}
	}
	return described
}

// Drains describes drains.
func Drains(drains ...record.Drain) (described []*rollcallv1.Drain) {
	for _, d := range drains {
		described = append(described, &rollcallv1.Drain{
			Service: d.Service, By: d.By, Since: timestamp(d.Since), Reason: d.Reason,
			SparedNames: d.Spared[:min(len(d.Spared), maxSpared)], SparedCount: Count(len(d.Spared)),
		})
	}
	return described
}

func describeStream(s *fleet.Stream, status cluster.Status) *rollcallv1.StreamStatus {
	described := &rollcallv1.StreamStatus{
		ConnectedAt:   timestamp(s.Since),
		RenewedAt:     timestamp(s.Events.Renewed()),
		AckedSequence: status.Acked,
		Lag:           durationpb.New(lag(s, status)),
		Trouble:       cmp.Or(status.Trouble, rules.ConditionText(status.Stuck)),
		Imports:       s.Imports.Load(),
	}
	if status.Summary != nil && status.Summary.Advice != "" {
		described.Advice = []string{status.Summary.Advice}
	}
	described.ReceivedSequence, _ = s.Inbox.Received()
	return described
}

// lag is how long the oldest change without an ack has waited.
func lag(s *fleet.Stream, status cluster.Status) time.Duration {
	_, undrained := s.Inbox.Received()
	if since := cmp.Or(status.Waiting, undrained); !since.IsZero() {
		return time.Since(since)
	}
	return 0
}

// head returns as much of a list as a description holds, and the list's length.
func head[T any](list []T) ([]T, uint32) { return list[:min(len(list), maxListed)], Count(len(list)) }

// Count fits a number into the protocol's counts.
func Count(n int) uint32 { return uint32(min(max(n, 0), math.MaxInt32)) }

// timestamp leaves a zero time unset.
func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}
