package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/machine"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
	"github.com/rollcall/rollcall/writer/internal/round"
	"github.com/rollcall/rollcall/writer/internal/store"
)

// driver does the work that a machine decides on. It is the one path to Consul: streams,
// orders, jobs and dry runs differ only in their target.
type driver struct {
	machine *machine.Machine
	stored  *catalog.Inventory
	target  target
	log     *slog.Logger
	// load reads all nodes afresh. trusted is set while the inventory needs no such read.
	load    func(context.Context) error
	trusted bool
	// interrupted is set if the last round was. The next then has two stages, so that a removal
	// which fails a whole transaction holds back no write.
	interrupted bool
	// times, unless nil, adds what a stream knows to a tick.
	times func(*machine.Tick)
	// done, unless nil, is called for each Service that a round has finished.
	done func(service string)
}

// target takes a machine's writes: a store.Store, or a dry run.
type target interface {
	Record() record.Record
	SetRecord(context.Context, record.Record, ...consul.Op) error
	Open(ctx context.Context, node string) ([]catalog.Difference, error)
	CommitUntil(ctx context.Context, changes []plan.Change, progress store.Progress, pause func() bool) ([]plan.Failure, error)
	CommitWhole(ctx context.Context, changes []plan.Change, progress store.Progress) (done bool, _ []plan.Failure, _ error)
	Read(ctx context.Context, nodes ...string) ([]catalog.Difference, error)
}

func (d *driver) tick() {
	var tick machine.Tick
	if d.times != nil {
		d.times(&tick)
	}
	tick.Now, tick.Record, tick.Trusted = time.Now(), d.target.Record(), d.trusted
	d.machine.Step(tick)
}

// decide meets the machine's needs until it has none, or needs the cluster's expiry.
func (d *driver) decide(ctx context.Context) (machine.Work, error) {
	for {
		d.tick()
		work, err := d.machine.Decide()
		switch work.Need {
		case machine.NeedRecord:
			err = d.setRecord(ctx, work.Record)
		case machine.NeedRead:
			err = d.trust(ctx)
		case machine.NeedNodes:
			var differences []catalog.Difference
			_, differences, err = d.open(ctx, work.Nodes)
			d.found(differences)
		default:
			return work, err
		}
		if err != nil {
			return work, err
		}
	}
}

// settle does all the work that there is. It fails if Consul goes on refusing a change.
func (d *driver) settle(ctx context.Context, progress store.Progress) error {
	var failures []plan.Failure
	for more := true; more; more = d.machine.Status().Dirty {
		work, err := d.decide(ctx)
		if err != nil {
			return err
		}
		if work.Round == nil {
			break
		}
		outcome, err := d.commit(ctx, work, progress, nil)
		if err != nil {
			return err
		}
		failures = append(failures, outcome.Failures...)
	}
	return failed(slices.DeleteFunc(failures, func(f plan.Failure) bool { return !d.machine.SetAside(f.Change) }))
}

// failed returns nil for no failures.
func failed(failures []plan.Failure) error {
	if len(failures) == 0 {
		return nil
	}
	return fmt.Errorf("%d changes failed, among them that to instance %q: %w", len(failures), failures[0].Subject().ID, failures[0].Err)
}

// commit carries out a round: in one transaction if it can, and otherwise all writes before the removals. It stops early
// if pauses, which may be nil, says so after some changes.
func (d *driver) commit(ctx context.Context, work machine.Work, progress store.Progress, pauses func(r *round.Round, committed int) bool) (outcome round.Outcome, err error) {
	r := work.Round
	counted := func(changes []plan.Change, left int) {
		outcome.Committed += len(changes)
		if progress != nil {
			progress(changes, left)
		}
	}
	// A round with failures does not pause, because only a finished round schedules their retries.
	pause := func() bool {
		return pauses != nil && len(outcome.Failures) == 0 && pauses(r, outcome.Committed)
	}
	opened, differences, openErr := d.open(ctx, work.Nodes)
	commitStage := func(stage round.Stage) error {
		for _, changes := range [][]plan.Change{stage.Fresh, stage.Retried} {
			if openErr != nil {
				changes = slices.DeleteFunc(slices.Clone(changes), func(change plan.Change) bool {
					impossible := change.Kind == plan.Add && slices.Contains(work.Nodes[opened:], change.New.Node)
					if impossible {
						outcome.Failures = append(outcome.Failures, plan.Failure{Change: change, Err: openErr})
					}
					return impossible
				})
			}
			refused, err := d.target.CommitUntil(ctx, changes, counted, pause)
			if err != nil {
				return err
			}
			outcome.Failures = append(outcome.Failures, refused...)
		}
		return nil
	}

	var done bool
	if whole, removals := r.Whole(); whole != nil && openErr == nil && !d.interrupted {
		outcome.Removals = removals
		done, outcome.Failures, err = d.target.CommitWhole(ctx, whole, counted)
	} else if !lasting(openErr) {
		err = openErr
	}
	if err == nil && !done {
		err = commitStage(r.Writes)
	}
	if err == nil && !done {
		outcome.Removals = r.Removals(outcome.Failures)
		err = commitStage(outcome.Removals)
	}
	outcome.Interrupted, d.interrupted = err != nil, err != nil
	for _, service := range d.machine.Advance(r, outcome, time.Now()) {
		if d.done != nil {
			d.done(service)
		}
	}
	d.found(differences)
	switch {
	case errors.Is(err, store.ErrPaused):
		return outcome, nil
	case err != nil:
		return outcome, err
	}
	differences, err = d.target.Read(ctx, conflictingNodes(outcome.Failures)...)
	d.found(differences)
	return outcome, err
}

// followChecks updates the known checks from the evidence, the drains and the stale action. It works even
// when no round can be planned.
func (d *driver) followChecks(ctx context.Context, progress store.Progress) error {
	_, err := d.target.CommitUntil(ctx, d.machine.Checks(), progress, func() bool { return false })
	return err
}

// trust reads the nodes, unless the inventory is already trusted.
func (d *driver) trust(ctx context.Context) error {
	if d.trusted {
		return nil
	}
	if err := d.load(ctx); err != nil {
		return err
	}
	d.trusted = true
	d.machine.Step(machine.Loaded{})
	return nil
}

// open opens nodes in order until one fails. It returns how many it opened, and the outside edits that it found.
func (d *driver) open(ctx context.Context, nodes []string) (opened int, found []catalog.Difference, err error) {
	for i, node := range nodes {
		differences, err := d.target.Open(ctx, node)
		found = append(found, differences...)
		if err != nil {
			return i, found, err
		}
	}
	return len(nodes), found, nil
}

func (d *driver) found(differences []catalog.Difference) {
	if len(differences) == 0 {
		return
	}
	d.machine.Step(machine.Found{Differences: differences, At: time.Now()})
	first := differences[0].Subject()
	d.log.Info("found instances that something else has changed", "count", len(differences), "such_as", first.Node+"/"+first.ID)
	if lost := d.stored.Disowned(differences); len(lost) > 0 {
		d.log.Warn("instances have lost the cluster's mark, so they stay in Consul whatever becomes of their pods; deregister them unless that is intended",
			"count", len(lost), "such_as", lost[:min(len(lost), 10)])
	}
}

// setRecord stores a record, and logs what it means.
func (d *driver) setRecord(ctx context.Context, next record.Record) error {
	before := d.target.Record()
	if err := d.target.SetRecord(ctx, next); err != nil {
		return err
	}
	logRecord(d.log, before, next, d.machine.Status().Kept)
	return nil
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
