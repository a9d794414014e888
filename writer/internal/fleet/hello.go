package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/migration"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// takeAttempts is how many races for a record a caller may lose before it gets an error.
const takeAttempts = 4

// StaleActions maps the protocol's stale actions to the record's.
var StaleActions = map[rollcallv1.StaleAction]record.StaleAction{
	rollcallv1.StaleAction_STALE_ACTION_KEEP:     record.Keep,
	rollcallv1.StaleAction_STALE_ACTION_WARNING:  record.Warning,
	rollcallv1.StaleAction_STALE_ACTION_CRITICAL: record.Critical,
	rollcallv1.StaleAction_STALE_ACTION_AUTO:     record.Auto,
}

// takeForStream takes a cluster's fence. A hello that is refused writes nothing.
func (f *Fleet) takeForStream(ctx context.Context, hello *rollcallv1.Hello, holder string) (*record.Fence, error) {
	if err := f.session.await(ctx); err != nil {
		return nil, err
	}
	if err := f.CheckDatacenter(hello); err != nil {
		return nil, err
	}
	node := cluster.LayoutOf(hello).First
	switch agent, err := f.Env.Consul.HasAgent(ctx, node); {
	case err != nil:
		return nil, err
	case agent:
		return nil, catalog.AgentNodeError(node)
	}
	return f.take(ctx, hello.GetClusterId(), hello.GetClusterUid(), holder, func(entry record.Entry) (record.Record, error) {
		if err := mayReplace(entry, hello); err != nil {
			return record.Record{}, err
		}
		return f.recordAfter(ctx, entry, hello, holder)
	})
}

// PreviewSnapshot returns what a stream with this hello would do with the snapshot that receive returns.
func (f *Fleet) PreviewSnapshot(ctx context.Context, hello *rollcallv1.Hello, limits desired.Limits, receive func() (desired.Update, error)) (*cluster.Preview, error) {
	if err := f.CheckDatacenter(hello); err != nil {
		return nil, err
	}
	entry, err := f.Read(ctx, hello.GetClusterId())
	if err != nil {
		return nil, err
	}
	// A plan is most useful beside a running watcher, so a later term does not refuse it.
	if err := mayReplace(entry, hello); status.Code(err) == codes.AlreadyExists {
		return nil, err
	}
	rec, err := f.recordAfter(ctx, entry, hello, "")
	if err != nil {
		return nil, err
	}
	preview, err := cluster.PreviewSnapshot(ctx, f.Env, rec, hello, limits, receive)
	if err != nil {
		return nil, err
	}
	first := migration.FirstSync{
		Hello: hello, Node: cluster.LayoutOf(hello).First, Want: preview.Want, ReapHold: f.ReapHold,
		Before: preview.Before, Changes: preview.Changes, Kept: preview.Kept, PortChanges: preview.PortChanges,
	}
	found, err := first.Examine(ctx, f.Env.Consul)
	preview.Warnings, preview.Commands, preview.Flags = found.Warnings, found.Commands, found.Flags
	others := slices.DeleteFunc(f.IDsOf(entry.Cluster, rec.UID), func(id string) bool { return id == entry.Cluster })
	if err == nil && entry.Index == 0 && len(others) > 0 {
		preview.Warnings = append(preview.Warnings, fmt.Sprintf(
			"This plan is for the new ID %s, but the same cluster is in Consul as %s. To plan for that, pass --cluster-id.", entry.Cluster, strings.Join(others, ", ")))
	}
	return preview, err
}

// recordAfter returns the record that a hello makes of the stored one.
func (f *Fleet) recordAfter(ctx context.Context, entry record.Entry, hello *rollcallv1.Hello, stream string) (rec record.Record, err error) {
	rec = record.Record{
		UID:     hello.GetClusterUid(),
		Term:    termOf(hello),
		Attempt: hello.GetAttempt(),
		Watcher: hello.GetWatcher(),
		Stream:  stream,
		Lease: record.LeasePolicy{
			TTL:         hello.GetLease().GetTtl().AsDuration(),
			OnStale:     StaleActions[hello.GetLease().GetOnStale()],
			ExpireAfter: hello.GetLease().GetExpireAfter().AsDuration(),
		},
		Nodes:     entry.Nodes,
		Waits:     entry.Waits,
		Adopted:   entry.Adopted,
		Settings:  hello.GetSettings(),
		Created:   entry.Created,
		Orders:    entry.Orders,
		Drains:    entry.Drains,
		Successor: entry.Successor,
		Handover:  entry.Handover,
		Seen:      f.seenAtHello(ctx, entry, hello),

		AddressGrace: hello.GetAddressGrace().AsDuration(),
	}
	switch {
	case entry.UID != "" && entry.UID != rec.UID: // What the new cluster lacks gets a full hold.
		rec.Successor, rec.Handover = "", record.Handover{From: entry.UID, Since: f.Env.Now()}
		rec = rec.Ordered(f.Env.Now())
		rec.Waits = record.Waits{}
	case entry.Refusal != "": // After a refused snapshot or delta, a hello does not renew the lease.
		rec.Unsynced, rec.Refusal, rec.StaleSince, rec.StaleMarked = entry.Unsynced, entry.Refusal, entry.StaleSince, entry.StaleMarked
	case !entry.Stale():
		rec.Unsynced = entry.Unsynced
	}
	if len(rec.Nodes) > 0 {
		return rec, nil
	}
	// If someone has deleted the record, the nodes' claims still name the cluster.
	// Without them its instances there would stay for ever.
	rec.Nodes, err = record.Claimed(ctx, f.Env.Consul, entry.Cluster)
	f.Env.Metrics.CountError(err)
	layout := cluster.LayoutOf(hello)
	for i, node := range rec.Nodes {
		if layout.Has(node) {
			rec.Nodes[i] = layout.First + node[len(layout.First):] // as the user spells it
		}
	}
	return rec, err
}

// newHolder returns a value for record.Record.Holder, and the function to call
// once nothing more is done in its name.
func (f *Fleet) newHolder() (string, func()) {
	holder := uuid.NewString()
	f.holders.Store(holder, nil)
	return holder, func() { f.holders.Delete(holder) }
}

// take takes a cluster's fence, and stores the record that next returns. An error of next stops it. uid is
// the hello's cluster UID, or "" for a job.
func (f *Fleet) take(ctx context.Context, clusterID, uid, holder string, next func(record.Entry) (record.Record, error)) (*record.Fence, error) {
	for attempt := 1; ; attempt++ {
		entry, err := f.Read(ctx, clusterID)
		if err != nil {
			f.Env.Metrics.CountError(err)
			return nil, err
		}
		latest, putBack, err := f.withLatestOrders(ctx, entry, uid)
		if err != nil {
			return nil, err
		}
		rec, err := next(latest)
		if err != nil {
			return nil, err
		}
		rec.Holder, rec.Writer = holder, f.Address
		rec.Created, rec.Orders = cmp.Or(rec.Created, f.Env.Now().UTC()), max(rec.Orders, 1)
		fence, err := record.Take(ctx, f.Env.Consul, f.session.id, entry, rec)
		f.Env.Metrics.CountError(err)
		if err == nil {
			f.orders.noteOwn(fence.Entry)
		}
		if err == nil && putBack != "" {
			f.Env.Log.Warn("Consul has gone back, as after a restore; put back the later orders", "cluster", clusterID, "orders", putBack)
		}
		if !errors.Is(err, consul.ErrConflict) || attempt == takeAttempts {
			return fence, err
		}
	}
}

// mayReplace keeps two clusters from sharing an ID, and two watchers of one
// cluster from taking turns.
func mayReplace(entry record.Entry, hello *rollcallv1.Hello) error {
	term := termOf(hello)
	switch {
	case entry.UID == "", entry.Successor == hello.GetClusterUid():
	case entry.Handover.From == hello.GetClusterUid():
		return status.Errorf(codes.AlreadyExists, "cluster ID %q has been handed over from this cluster, with UID %q, to the one with UID %q (watcher %q). "+
			"Stop this watcher or, to go back, run rollcall handover %s --to-uid %s",
			entry.Cluster, hello.GetClusterUid(), entry.UID, entry.Watcher, entry.Cluster, shellWord(hello.GetClusterUid()))
	case entry.UID != hello.GetClusterUid():
		return status.Errorf(codes.AlreadyExists, "cluster ID %q belongs to the cluster with UID %q (watcher %q), and this one has UID %q. "+
			"Give it another --cluster-id. Or, if it replaces the first, run rollcall handover %s --to-uid %s; rollcall purge %s would leave a gap",
			entry.Cluster, entry.UID, entry.Watcher, hello.GetClusterUid(), entry.Cluster, shellWord(hello.GetClusterUid()), entry.Cluster)
	case entry.Stale():
	case term.Before(entry.Term):
		return status.Errorf(codes.Aborted,
			"watcher %q has cluster %q with a later term (%s), so this one is refused until that lease is stale. Run one watcher, or several with --leader-elect",
			entry.Watcher, entry.Cluster, entry.Term.Format(time.RFC3339))
	case term.Equal(entry.Term) && hello.GetAttempt() < entry.Attempt:
		return status.Errorf(codes.Aborted, "this is attempt %d, and attempt %d already has cluster %q", hello.GetAttempt(), entry.Attempt, entry.Cluster)
	}
	return nil
}

var plainWord = regexp.MustCompile(`^[-._a-zA-Z0-9]+$`)

// shellWord keeps a stranger's text out of a command that an operator may paste.
func shellWord(uid string) string {
	if plainWord.MatchString(uid) {
		return uid
	}
	return "UID"
}

func termOf(hello *rollcallv1.Hello) time.Time {
	if hello.GetTerm() == nil {
		return time.Time{}
	}
	return hello.GetTerm().AsTime()
}
