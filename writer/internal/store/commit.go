package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/contain"
	"github.com/rollcall/rollcall/writer/internal/history"
	"github.com/rollcall/rollcall/writer/internal/plan"
)

// batchesInFlight is enough to keep Consul busy, and few enough that another
// cluster's change does not wait long behind them.
const batchesInFlight = 4

var (
	// ErrPaused means that some changes were not sent. All others have been committed.
	ErrPaused = errors.New("paused")

	errNotStored = errors.New("the write was accepted, but Consul does not hold what was sent")
)

// Progress hears of long work: of the changes just committed, and of how many
// are left. It must not block.
type Progress func(changes []plan.Change, left int)

type answer struct {
	batch   plan.Batch
	results []consul.Result
	err     error
}

// outcome sorts a batch's changes by what became of them.
type outcome struct {
	committed []plan.Change
	unknown   []plan.Change // may have been committed
	failed    []plan.Failure
	resend    [][]plan.Change
	err       error
}

// Commit writes changes, no two of which may concern one instance. Those that
// Consul refuses are returned, and the rest are committed. After an error an
// unknown part is. Either way no request of the call is still open.
func (s *Store) Commit(ctx context.Context, changes []plan.Change, progress Progress) ([]plan.Failure, error) {
	return s.CommitUntil(ctx, changes, progress, func() bool { return false })
}

// CommitUntil is Commit that sends no further batch while pause says so. If nothing is left
// in flight then, and nothing has been refused, it returns ErrPaused.
func (s *Store) CommitUntil(ctx context.Context, changes []plan.Change, progress Progress, pause func() bool) (failures []plan.Failure, err error) {
	var (
		answers = make(chan answer)
		sent    inFlight
		left    = len(changes)
		stack   = [][]plan.Change{changes} // a batch never spans two of these
		log     = history.New(s.Log, s.env.LogChanges)
	)
	defer log.Flush()
	for {
		stack = slices.DeleteFunc(stack, func(changes []plan.Change) bool { return len(changes) == 0 })
		paused := len(failures) == 0 && pause()
		if err == nil && !paused && len(stack) > 0 && s.takeSlot(ctx, sent) {
			batch, rest, bug := s.cut(stack[len(stack)-1])
			if bug != nil {
				err = bug
				continue
			}
			stack[len(stack)-1], sent = rest, inFlight{sent.batches + 1, sent.scans + batch.Txn.Scans}
			go func() { answers <- s.send(ctx, batch) }()
			continue
		}
		switch {
		case sent.batches == 0 && err == nil && left > 0:
			return nil, cmp.Or(ctx.Err(), ErrPaused)
		case sent.batches == 0:
			return failures, err
		}
		answer := <-answers
		got := s.outcomeOf(answer)
		sent = inFlight{sent.batches - 1, sent.scans - answer.batch.Txn.Scans}
		failures, stack = append(failures, got.failed...), append(stack, got.resend...)
		left -= len(got.committed) + len(got.failed)
		got.tell(log, progress, left)
		if err == nil || contain.Panicked(got.err) {
			err = got.err
		}
	}
}

// CommitWhole writes changes in one transaction. It reports false, and has written nothing, if they do not fit
// or Consul refuses any of them. Errors are as for Commit.
func (s *Store) CommitWhole(ctx context.Context, changes []plan.Change, progress Progress) (done bool, _ []plan.Failure, _ error) {
	if !s.takeSlot(ctx, inFlight{}) {
		return false, nil, ctx.Err()
	}
	batch, rest, bug := s.cut(changes)
	if bug != nil {
		return false, nil, bug
	}
	if len(rest) > 0 {
		s.env.Consul.Batches.Release(1)
		return false, nil, nil
	}
	answer, log := s.send(ctx, batch), history.New(s.Log, s.env.LogChanges)
	defer log.Flush()
	got := s.outcomeOf(answer)
	got.tell(log, progress, 0)
	if answer.err != nil {
		return false, nil, got.err
	}
	return true, got.failed, nil
}

func (o outcome) tell(log *history.Log, progress Progress, left int) {
	log.Add(history.Committed, o.committed)
	log.Add(history.Unknown, o.unknown)
	if progress != nil && len(o.committed) > 0 {
		progress(o.committed, left)
	}
}

// inFlight is what one cluster has sent, and Consul has not answered.
type inFlight struct{ batches, scans int }

// takeSlot reports whether one more batch may be sent. It waits for a cluster's first, in turn with
// all other clusters. Of batches that are slow to apply, two are enough to keep Consul busy.
func (s *Store) takeSlot(ctx context.Context, sent inFlight) bool {
	slots := s.env.Consul.Batches
	if sent.batches == 0 {
		return slots.Acquire(ctx, 1) == nil
	}
	return sent.batches < batchesInFlight && sent.scans < s.env.Consul.Limits().Scans*3/2 && slots.TryAcquire(1)
}

// cut builds a batch for a slot that has been taken. A panic frees the slot, since all clusters share those.
func (s *Store) cut(changes []plan.Change) (batch plan.Batch, rest []plan.Change, bug error) {
	bug = contain.Run(func() error {
		batch, rest = plan.Cut(s.fence.Guard(), changes, s.env.Consul.Limits(), s.Inventory)
		return nil
	})
	if bug != nil {
		s.env.Consul.Batches.Release(1)
	}
	return batch, rest, bug
}

func (s *Store) send(ctx context.Context, batch plan.Batch) answer {
	defer s.env.Consul.Batches.Release(1)
	start := time.Now()
	var results []consul.Result
	err := contain.Run(func() (err error) {
		results, err = s.env.Consul.Commit(ctx, batch.Txn)
		return err
	})
	s.env.Metrics.TxnDuration.Observe(time.Since(start).Seconds())
	return answer{batch, results, err}
}

func (s *Store) outcomeOf(a answer) outcome {
	if err := s.noteOutcome(a.err); err == nil {
		return s.enter(a)
	}
	if rollback, ok := errors.AsType[consul.Rollback](a.err); ok {
		if failed, rest, fenced := a.batch.Blame(rollback); fenced {
			return outcome{failed: failed, resend: [][]plan.Change{rest}}
		}
	}
	changes := a.batch.Changes
	switch {
	case errors.Is(a.err, consul.ErrDenied):
		return outcome{err: a.err}
	case !errors.Is(a.err, consul.ErrUnacceptable):
		return outcome{unknown: changes, err: a.err}
	case len(changes) == 1:
		return outcome{failed: []plan.Failure{{Change: changes[0], Err: a.err}}}
	}
	// Consul named no operation. Halving finds the one at fault, if there is one.
	return outcome{resend: [][]plan.Change{changes[:len(changes)/2], changes[len(changes)/2:]}}
}

// enter puts a committed batch in the inventory. Some servers answer 200 to a
// write that they dropped, so what they return is compared with what was sent.
func (s *Store) enter(a answer) (got outcome) {
	s.lastCommit = time.Now()
	s.lastProgress.Store(new(s.lastCommit))
	s.fence.NoteChange(s.lastCommit)
	s.env.Metrics.BatchSize.Observe(float64(a.batch.Txn.Len()))
	results := a.results
	for _, change := range a.batch.Changes {
		var stored bool
		results, stored = change.Confirm(results)
		switch {
		case !stored:
			got.failed = append(got.failed, plan.Failure{Change: change, Err: errNotStored})
			continue
		case change.New == nil:
			s.Inventory.Delete(change.Old)
			delete(s.written, change.Old.Ref())
		default:
			s.Inventory.Put(change.New)
			s.written[change.New.Ref()] = s.lastCommit
		}
		s.env.Metrics.Changed(change.Kind, change.Reason)
		got.committed = append(got.committed, change)
	}
	s.env.Committed(s.Cluster, got.committed)
	return got
}
