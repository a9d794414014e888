package cluster

import (
	"context"
	"maps"
	"slices"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/plan"
)

// round makes every dirty Service right: all writes first, then the removals.
// Whatever arrives meanwhile waits in the inbox and makes up the next round.
func (l *Loop) round(ctx context.Context) error {
	for _, service := range l.retries.due(time.Now()) {
		l.mark(service, byRetry)
	}
	if len(l.dirty) == 0 {
		return nil
	}
	dirty := l.dirty
	l.dirty = make(dirtySet)
	attempt := l.retries.attempt(time.Now())
	if err := l.converge(ctx, dirty, attempt); err != nil {
		maps.Copy(l.dirty, dirty)
		return err
	}
	for service, reason := range dirty {
		if l.retries.replace(service, attempt); attempt.surprised(service) {
			l.dirty[service] = reason
			continue
		}
		delete(l.explicit, service)
		l.report.setProblems(service, l.problems(service))
	}
	if err := l.read(ctx, attempt.suspectNodes(), func(_ string, _ *consul.Contents, found []catalog.Difference) { l.drifted(found) }); err != nil {
		l.loaded = false
		return err
	}
	return nil
}

func (l *Loop) converge(ctx context.Context, dirty dirtySet, attempt *attempt) error {
	planner := plan.Planner{Ready: l.ready, Homes: l.layout.Homes(l.inv.Nodes())}
	services := slices.Sorted(maps.Keys(dirty))
	var writes []plan.Change
	removals := map[string][]plan.Change{}
	for _, service := range services {
		p := l.plan(planner, service)
		writes = append(writes, because(dirty[service], p.Writes)...)
		if len(p.Removals) > 0 {
			removals[service] = p.Removals
		}
	}
	if err := l.try(ctx, writes, attempt); err != nil {
		return err
	}

	var last []plan.Change
	for _, service := range services {
		changes := removals[service]
		switch {
		case changes == nil || attempt.surprised(service):
			continue
		case attempt.lacksAdditions(service):
			changes = planner.Postpone(l.want[service], changes)
		}
		last = append(last, because(dirty[service], changes)...)
	}
	return l.try(ctx, last, attempt)
}

func (l *Loop) plan(planner plan.Planner, service string) plan.Plan {
	stored := append(l.inv.Of(service), l.adopter.matched[service]...)
	if _, held := l.held[service]; held || l.want == nil {
		return planner.Spare(stored)
	}
	return planner.Service(l.want[service], stored)
}

// try commits new changes and then, in batches of their own, those that have
// failed before and are due.
func (l *Loop) try(ctx context.Context, changes []plan.Change, attempt *attempt) error {
	fresh, again := attempt.divide(changes)
	for _, changes := range [][]plan.Change{fresh, again} {
		placed, unplaced, err := l.place(ctx, changes)
		if err != nil {
			return err
		}
		failures, err := l.commit(ctx, placed, nil)
		if err != nil {
			return err
		}
		attempt.failed(slices.Concat(unplaced, failures))
	}
	return nil
}

func (l *Loop) problems(service string) []desired.Problem {
	var problems []desired.Problem
	if want := l.want[service]; want != nil {
		problems = want.Problems
	}
	return slices.Concat(problems, l.retries.problems(service), l.contests.problems(service))
}

// retryDue is zero while no round can run.
func (l *Loop) retryDue() time.Time {
	if l.want == nil && !l.stale.Load() {
		return time.Time{}
	}
	return l.retries.nextDue()
}

// dirtySet holds the Services that need planning, each with the reason.
type dirtySet map[string]rollcallv1.ChangeReason
