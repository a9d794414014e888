package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
	"github.com/rollcall/rollcall/writer/internal/store"
)

// round is the carrying out of one plan: all writes first, then the removals.
type round struct {
	*Loop
	plan      plan.Plan
	committed int
	failures  []plan.Failure
}

// commit carries out a plan. What arrives meanwhile waits in the inbox for the next
// round, and bulk work pauses for it.
func (l *Loop) commit(ctx context.Context, p plan.Plan) (paused bool, err error) {
	if len(p.Services) == 0 {
		return false, nil
	}
	l.planner.Begin(p)
	opened, differences, err := l.planner.open(ctx, p.Nodes)
	defer func() { l.planner.found(differences) }() // after Committed, which clears what is dirty
	if err != nil && !lasting(err) {
		return false, err
	}
	r := round{Loop: l, plan: p}
	var removals plan.Stage
	err = r.commitStage(ctx, p.Writes, p.Nodes[opened:], err)
	if err == nil {
		removals = p.Removals(r.failures)
		err = r.commitStage(ctx, removals, nil, nil)
	}
	if errors.Is(err, store.ErrPaused) {
		l.planner.Paused(p, r.committed)
		return true, nil
	} else if err != nil {
		return false, err
	}
	for _, service := range l.planner.Committed(p, removals, r.failures, time.Now()) {
		l.Report.setProblems(service, l.planner.Problems(service))
		l.Report.setReceipts(service, l.planner.Receipts(service))
	}

	edits, err := l.store.Read(ctx, conflictingNodes(r.failures)...)
	differences = append(differences, edits...)
	if err != nil {
		l.store.Distrust()
	}
	return false, err
}

// commitStage fails the additions to the unusable nodes, for the given reason, and commits the rest.
func (r *round) commitStage(ctx context.Context, stage plan.Stage, unusable []string, reason error) error {
	for _, changes := range [][]plan.Change{stage.Fresh, stage.Retried} {
		possible := changes[:0]
		for _, change := range changes {
			if change.Kind == plan.Add && slices.Contains(unusable, change.New.Node) {
				r.failures = append(r.failures, plan.Failure{Change: change, Err: reason})
			} else {
				possible = append(possible, change)
			}
		}
		refused, err := r.store.CommitUntil(ctx, possible, r.progress, r.shouldPause)
		if err != nil {
			return err
		}
		r.failures = append(r.failures, refused...)
	}
	return nil
}

func (r *round) progress(changes []plan.Change, left int) {
	r.committed += len(changes)
	r.Report.committed(changes, left)
}

// shouldPause is false once anything has failed, since only a finished round sets failures aside.
func (r *round) shouldPause() bool {
	_, waitingSince := r.Inbox.Received()
	return !waitingSince.IsZero() && r.plan.PauseAfter > 0 && r.committed >= r.plan.PauseAfter && len(r.failures) == 0
}

// lasting reports whether an error stays until an operator acts.
func lasting(err error) bool {
	return errors.Is(err, consul.ErrDenied) || errors.Is(err, catalog.ErrAgentNode) || errors.Is(err, record.ErrUnreadable)
}

// conflictingNodes returns the nodes on which a change met other data than it expected.
func conflictingNodes(failures []plan.Failure) (nodes []string) {
	for _, failure := range failures {
		if errors.Is(failure.Err, consul.ErrConflict) {
			nodes = append(nodes, failure.Subject().Node)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}
