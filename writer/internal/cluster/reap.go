package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/keep"
	"github.com/rollcall/rollcall/writer/internal/machine"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/store"
)

// Reap removes the instances that are kept as leftover, unreplaced or held. A dry run lists exactly those.
func (l *Loop) Reap(ctx context.Context, dryRun bool, progress store.Progress) error {
	if dryRun {
		d, _, err := l.copy(ctx)
		if err != nil {
			return err
		}
		changes, _, err := previewReap(ctx, d)
		progress(changes, 0)
		return err
	}
	var done <-chan error
	err := l.order(ctx, func(loop context.Context) (err error) {
		if l.failure != nil {
			return l.reapWhileFailing(loop, progress)
		}
		done, err = l.beginReap(ctx, progress)
		return err
	})
	if err != nil || done == nil {
		return err
	}
	return receive(ctx, done)
}

// beginReap leaves the removals to the loop's next rounds. The channel tells how they went.
func (l *Loop) beginReap(ctx context.Context, progress store.Progress) (<-chan error, error) {
	m := l.driver.machine
	reapable, err := l.driver.reap()
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, l.Report.follow(func(changes []plan.Change, left int) { progress(ofReaped(reapable, changes), left) }))
	return l.addWaiter(ctx, time.Time{}, func() (err error) {
		for _, entry := range reapable {
			switch service := entry.Instance.Service; {
			case m.Waits(service):
				return cmp.Or(l.failure, errUnfinished)
			case m.Unfinished(service):
				err = fmt.Errorf("Consul has refused changes for %s, which are tried again; see rollcall status %s", service, l.store.Cluster)
			}
		}
		l.Report.setSummary(l.summary())
		return err
	}), nil
}

// reapWhileFailing removes what a dry run lists on the readable nodes. A failing loop runs no round to do so.
// As in a round, an instance stays while Consul lacks an addition of its Service or Consul name, or the
// record lacks its node.
func (l *Loop) reapWhileFailing(ctx context.Context, progress store.Progress) error {
	if err := l.renewFence(ctx); err != nil {
		return err
	}
	reaped, all, err := previewReap(ctx, l.driver.dry())
	if err != nil {
		return err
	}
	awaited := plan.AdditionsIn(all)
	removals := slices.DeleteFunc(slices.Clone(reaped), func(change plan.Change) bool {
		return change.Kind != plan.Remove || awaited.Replace(change.Old) || !l.store.Record().Lists(change.Old.Node)
	})
	failures, err := l.store.Commit(ctx, removals, progress)
	l.store.Distrust()
	if unread := l.driver.unread(l.failure); err == nil && unread != nil {
		err = partly(unread)
	} else if err == nil && len(removals) < len(reaped) {
		err = fmt.Errorf("some instances stay until the cluster syncs: %w", l.failure)
	}
	return cmp.Or(failed(failures), err)
}

// previewReap returns the changes that a reap would make to the reaped instances, and all that
// are due by then. d must be a dry driver.
func previewReap(ctx context.Context, d *driver) (reaped, all []plan.Change, _ error) {
	before, err := d.gather(ctx)
	if err != nil {
		return nil, nil, err
	}
	reapable, err := d.reap()
	if err != nil {
		return nil, nil, err
	}
	changes, err := d.gather(ctx)
	return ofReaped(reapable, changes), append(before, changes...), err
}

// reap passes a Reap to the machine, and returns the instances that are no longer kept.
func (d *driver) reap() (map[catalog.Ref]keep.Entry, error) {
	d.tick()
	status, reapable := d.machine.Status(), map[catalog.Ref]keep.Entry{}
	if !status.Current {
		return nil, machine.ErrNotCurrent
	}
	for entry := range status.Kept.All() {
		if entry.Reapable() {
			reapable[entry.Instance.Ref()] = entry
		}
	}
	d.machine.Step(machine.Reap{})
	return reapable, nil
}

// ofReaped returns the changes to reaped instances, each with the reason why the instance was kept.
func ofReaped(reaped map[catalog.Ref]keep.Entry, changes []plan.Change) (of []plan.Change) {
	for _, change := range changes {
		if entry, ok := reaped[change.Subject().Ref()]; ok {
			change.Kept = entry.Proto()
			of = append(of, change)
		}
	}
	return of
}
