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
)

// commit carries out a plan, as one round: all writes first, then the removals.
// Whatever arrives meanwhile waits in the inbox and makes up the next round.
func (l *Loop) commit(ctx context.Context, p plan.Plan) error {
	if len(p.Services) == 0 {
		return nil
	}
	opened, differences, err := l.planner.open(ctx, p.Nodes)
	defer func() { l.planner.found(differences) }() // after Committed, which clears what is dirty
	if err != nil && !lasting(err) {
		return err
	}
	failures, err := l.commitStage(ctx, p.Writes, p.Nodes[opened:], err)
	if err != nil {
		return err
	}
	removals := p.Removals(failures)
	failedRemovals, err := l.commitStage(ctx, removals, nil, nil)
	if err != nil {
		return err
	}
	failures = append(failures, failedRemovals...)
	for _, service := range l.planner.Committed(p, removals, failures, time.Now()) {
		l.Report.setProblems(service, l.planner.Problems(service))
		l.Report.setReceipts(service, l.planner.Receipts(service))
	}

	edits, err := l.store.Refresh(ctx, conflictingNodes(failures)...)
	differences = append(differences, edits...)
	if err != nil {
		l.store.Distrust()
	}
	return err
}

// commitStage fails the additions to the unusable nodes, for the given reason, and commits the rest.
func (l *Loop) commitStage(ctx context.Context, stage plan.Stage, unusable []string, reason error) (failures []plan.Failure, err error) {
	for _, changes := range [][]plan.Change{stage.Fresh, stage.Retried} {
		possible := changes[:0]
		for _, change := range changes {
			if change.Kind == plan.Add && slices.Contains(unusable, change.New.Node) {
				failures = append(failures, plan.Failure{Change: change, Err: reason})
			} else {
				possible = append(possible, change)
			}
		}
		refused, err := l.store.Commit(ctx, possible, l.Report.committed)
		if err != nil {
			return nil, err
		}
		failures = append(failures, refused...)
	}
	return failures, nil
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
