package writer

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/trust"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/lease"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// takeAttempts bounds the races for a record that a caller loses before it hears of it.
const takeAttempts = 4

var staleActions = map[rollcallv1.StaleAction]lease.Action{
	rollcallv1.StaleAction_STALE_ACTION_KEEP:     lease.Keep,
	rollcallv1.StaleAction_STALE_ACTION_WARNING:  lease.Warning,
	rollcallv1.StaleAction_STALE_ACTION_CRITICAL: lease.Critical,
}

// admit checks all about a hello that needs no Consul, and fills in its defaults.
func (w *Writer) admit(ctx context.Context, action trust.Action, hello *rollcallv1.Hello) (*rollcallv1.Hello, desired.Limits, error) {
	hello, err := desired.Hello(hello)
	if err == nil {
		err = trust.Authorize(ctx, action, hello.GetClusterId())
	}
	if err != nil {
		return nil, desired.Limits{}, err
	}
	limits := desired.Limits{Cluster: hello.GetClusterId(), MaxInstances: w.config.MaxInstances}
	if w.config.Admit == nil {
		return hello, limits, nil
	}
	grant, err := w.config.Admit(hello)
	if err != nil {
		return nil, desired.Limits{}, status.Error(codes.PermissionDenied, err.Error())
	}
	if limits.AllowsName = grant.AllowsName; grant.MaxInstances > 0 {
		limits.MaxInstances = min(limits.MaxInstances, grant.MaxInstances)
	}
	return hello, limits, nil
}

// greet takes a cluster for a stream. A hello that is refused writes nothing.
func (w *Writer) greet(ctx context.Context, hello *rollcallv1.Hello, holder string) (*record.Fence, error) {
	if err := w.presence.await(ctx); err != nil {
		return nil, err
	}
	node := cluster.LayoutOf(hello).First
	switch agent, err := w.env.Consul.HasAgent(ctx, node); {
	case err != nil:
		return nil, err
	case agent:
		return nil, cluster.AgentNodeError(node)
	}
	return w.take(ctx, hello.GetClusterId(), holder, func(entry record.Entry) (record.Record, error) {
		if err := mayReplace(entry, hello); err != nil {
			return record.Record{}, err
		}
		nodes, err := w.nodesOf(ctx, entry, cluster.LayoutOf(hello))
		if err != nil {
			return record.Record{}, err
		}
		return record.Record{
			UID:     hello.GetClusterUid(),
			Term:    termOf(hello),
			Attempt: hello.GetAttempt(),
			Watcher: hello.GetWatcher(),
			Stream:  holder,
			Lease: lease.Policy{
				TTL:         hello.GetLease().GetTtl().AsDuration(),
				OnStale:     staleActions[hello.GetLease().GetOnStale()],
				ExpireAfter: hello.GetLease().GetExpireAfter().AsDuration(),
			},
			Nodes:     nodes,
			HeldSince: entry.HeldSince,
			Adopted:   entry.Adopted,
		}, nil
	})
}

// nodesOf returns a cluster's nodes. If someone has deleted its record their
// claims still name it; otherwise its instances there would stay for ever.
func (w *Writer) nodesOf(ctx context.Context, entry record.Entry, layout plan.Layout) ([]string, error) {
	if entry.Index != 0 {
		return entry.Nodes, nil
	}
	nodes, err := record.Claimed(ctx, w.env.Consul, entry.Cluster)
	w.env.Count(err)
	for i, node := range nodes {
		if layout.Has(node) {
			nodes[i] = layout.First + node[len(layout.First):] // as the user spells it
		}
	}
	return nodes, err
}

// take replaces a cluster's record by what next makes of it, unless next objects.
func (w *Writer) take(ctx context.Context, clusterID, holder string, next func(record.Entry) (record.Record, error)) (*record.Fence, error) {
	for attempt := 1; ; attempt++ {
		entry, err := record.Read(ctx, w.env.Consul, clusterID)
		if w.env.Count(err); err != nil {
			return nil, err
		}
		rec, err := next(entry)
		if err != nil {
			return nil, err
		}
		rec.Holder, rec.Writer = holder, w.config.Address
		fence, err := record.Take(ctx, w.env.Consul, w.presence.session, entry, rec)
		if w.env.Count(err); !errors.Is(err, consul.ErrConflict) || attempt == takeAttempts {
			return fence, err
		}
	}
}

// mayReplace keeps two clusters from sharing an ID, and two watchers of one
// cluster from taking turns.
func mayReplace(entry record.Entry, hello *rollcallv1.Hello) error {
	term := termOf(hello)
	switch {
	case entry.Index == 0:
	case entry.UID != hello.GetClusterUid():
		return otherUID(entry, hello.GetClusterUid())
	case !entry.StaleSince.IsZero():
	case term.Before(entry.Term):
		return status.Errorf(codes.Aborted,
			"watcher %q has cluster %q with a later term (%s), so this one is refused until that lease is stale. Run one watcher, or several with --leader-elect",
			entry.Watcher, entry.Cluster, entry.Term.Format(time.RFC3339))
	case term.Equal(entry.Term) && hello.GetAttempt() < entry.Attempt:
		return status.Errorf(codes.Aborted, "this is attempt %d, and attempt %d already has cluster %q", hello.GetAttempt(), entry.Attempt, entry.Cluster)
	}
	return nil
}

func termOf(hello *rollcallv1.Hello) time.Time {
	if hello.GetTerm() == nil {
		return time.Time{}
	}
	return hello.GetTerm().AsTime()
}
