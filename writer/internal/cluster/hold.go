package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// ErrNotCurrent refuses a reap while the writer may not know what the cluster wants.
var ErrNotCurrent = errors.New("the watcher has sent no complete snapshot, or is not renewing its lease")

// tendHold begins a hold at a snapshot, and ends one whose time has come.
func (l *Loop) tendHold(ctx context.Context) error {
	since := l.fence.Record().HeldSince
	if l.snapshotIsNew {
		l.held = plan.Hold(presentServices(l.inv, l.adopter.matched), l.want, l.explicit, !since.IsZero())
		l.snapshotIsNew = false
	}
	switch due := l.holdDue(); {
	case len(l.held) > 0 && since.IsZero():
		if err := l.update(ctx, func(rec *record.Record) { rec.HeldSince = time.Now() }); err != nil {
			return err
		}
		l.log.Warn("holding a mass removal; if it is intended, run rollcall reap", "services", len(l.held), "for", l.env.ReapHold)
	case len(l.held) == 0 && !since.IsZero(), !due.IsZero() && !time.Now().Before(due):
		return l.endHold(ctx)
	}
	return nil
}

// presentServices lists the Services that have instances in Consul.
func presentServices(inv *catalog.Inventory, matched map[string][]*catalog.Stored) []string {
	present := slices.AppendSeq(slices.Collect(inv.Services()), maps.Keys(matched))
	slices.Sort(present)
	return slices.Compact(present)
}

// holdDue is zero if there is no hold, and while the cluster is stale: the end
// of a hold plans afresh, which needs a current view of the cluster.
func (l *Loop) holdDue() time.Time {
	since := l.fence.Record().HeldSince
	if len(l.held) == 0 || since.IsZero() || l.stale.Load() {
		return time.Time{}
	}
	return since.Add(l.env.ReapHold)
}

func (l *Loop) endHold(ctx context.Context) error {
	if err := l.update(ctx, func(rec *record.Record) { rec.HeldSince = time.Time{} }); err != nil {
		return err
	}
	l.log.Info("the hold has ended", "services_to_remove", len(l.held))
	for service := range l.held {
		l.mark(service, byReap)
	}
	l.held = nil
	return nil
}

type reapOrder struct {
	dryRun   bool
	progress Progress
	done     chan error
}

// Reap ends the hold and removes the leftovers of adoption. The caller must end
// ctx if Run returns.
func (l *Loop) Reap(ctx context.Context, dryRun bool, progress Progress) error {
	order := reapOrder{dryRun, progress, make(chan error, 1)}
	select {
	case l.reaps <- order:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	select {
	case err := <-order.done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l *Loop) reap(ctx context.Context, order reapOrder) error {
	if l.want == nil || l.stale.Load() {
		return ErrNotCurrent
	}
	var changes []plan.Change
	for service := range l.held {
		changes = append(changes, removals(append(l.inv.Of(service), l.adopter.matched[service]...))...)
	}
	if !l.adopter.pending {
		changes = append(changes, removals(l.leftovers())...)
	}
	plan.Sort(because(byReap, changes))
	if order.dryRun {
		order.progress(changes, 0)
		return nil
	}
	if len(l.held) > 0 {
		if err := l.endHold(ctx); err != nil {
			return err
		}
	}
	failures, err := l.commit(ctx, changes, order.progress)
	l.publishSummary()
	if err != nil || len(failures) == 0 {
		return err
	}
	l.loaded = false
	return refusal(failures)
}

func removals(instances []*catalog.Stored) []plan.Change {
	changes := make([]plan.Change, len(instances))
	for i, stored := range instances {
		changes[i] = plan.Removal(stored)
	}
	return changes
}

// publishSummary costs as much as the hold and the leftovers are large, and
// otherwise nothing.
func (l *Loop) publishSummary() {
	status := Status{Loaded: true, Held: slices.Collect(maps.Keys(l.held))}
	status.Services, status.Instances = l.inv.Size()
	for service := range l.held {
		status.HeldInstances += l.inv.Count(service) + len(l.adopter.matched[service])
	}
	if !l.adopter.pending {
		status.Leftovers = l.leftoverNames()
	}
	l.report.setStatus(status)
}
