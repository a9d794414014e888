package cluster

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// batchesInFlight is enough to keep Consul busy, and few enough that another
// cluster's change does not wait long behind them.
const batchesInFlight = 4

var errNotStored = errors.New("the write was accepted, but Consul does not hold what was sent")

// tenure is a view with the right to write. One goroutine owns it.
type tenure struct {
	*view
	fence *record.Fence
	log   *slog.Logger
	// unsure is set once a request may or may not have been committed, or may yet
	// be. Nothing more may be written before the fence is renewed and all is read again.
	unsure     bool
	lastCommit time.Time
}

func newTenure(env *Env, fence *record.Fence, adoption record.Adoption) *tenure {
	return &tenure{view: newView(env, fence.Cluster(), adoption), fence: fence, log: env.Log.With("cluster", fence.Cluster())}
}

// update changes the record, along with further operations.
func (t *tenure) update(ctx context.Context, change func(*record.Record), along ...consul.Op) error {
	return t.outcome(t.fence.Update(ctx, change, along...))
}

// outcome takes note of a transaction's error, and returns it.
func (t *tenure) outcome(err error) error {
	t.env.Count(err)
	rollback, rolledBack := errors.AsType[consul.Rollback](err)
	switch {
	case err == nil, errors.Is(err, consul.ErrDenied), errors.Is(err, consul.ErrUnacceptable):
	case !rolledBack || slices.ContainsFunc(rollback, func(f consul.Failure) bool { return f.Op == 0 }):
		t.unsure = true
	}
	return err
}

// answer is what became of a batch.
type answer struct {
	batch   plan.Batch
	results []consul.Result
	err     error
}

// commit writes changes, no two of which may concern one instance. Those that
// Consul refuses are returned, and the rest are committed. After an error an
// unknown part is. Either way no request of the call is still open.
func (t *tenure) commit(ctx context.Context, changes []plan.Change, progress Progress) (failures []plan.Failure, err error) {
	var (
		answers  = make(chan answer)
		inFlight = 0
		left     = len(changes)
		queue    = [][]plan.Change{changes} // a batch never spans two of these
	)
	for {
		for err == nil && inFlight < batchesInFlight && len(queue) > 0 {
			next := queue[len(queue)-1]
			if queue = queue[:len(queue)-1]; len(next) == 0 {
				continue
			}
			batch, rest := plan.Cut(t.fence.Guard(), next, t.env.Consul.Limits())
			queue = append(queue, rest)
			inFlight++
			go func() { answers <- t.send(ctx, batch) }()
		}
		if inFlight == 0 {
			return failures, err
		}
		answer := <-answers
		inFlight--
		done, failed, again, fatal := t.digest(answer)
		failures, queue = append(failures, failed...), append(queue, again...)
		if left -= len(done) + len(failed); progress != nil && len(done) > 0 {
			progress(done, left)
		}
		if err == nil {
			err = fatal
		}
	}
}

func (t *tenure) send(ctx context.Context, batch plan.Batch) answer {
	start := time.Now()
	results, err := t.env.Consul.Commit(ctx, batch.Txn)
	t.env.Metrics.TxnDuration.Observe(time.Since(start).Seconds())
	return answer{batch, results, err}
}

// digest sorts a batch's changes by what became of them.
func (t *tenure) digest(a answer) (done []plan.Change, failed []plan.Failure, again [][]plan.Change, err error) {
	changes := a.batch.Changes
	if t.outcome(a.err) == nil {
		done, failed = t.record(a)
		return done, failed, nil, nil
	}
	if rollback, ok := errors.AsType[consul.Rollback](a.err); ok {
		if failed, rest, fenced := a.batch.Blame(rollback); fenced {
			return nil, failed, [][]plan.Change{rest}, nil
		}
	}
	switch {
	case !errors.Is(a.err, consul.ErrUnacceptable):
		return nil, nil, nil, a.err
	case len(changes) == 1:
		return nil, []plan.Failure{{Change: changes[0], Err: a.err}}, nil, nil
	}
	// Consul named no operation. Halving finds the one at fault, if there is one.
	return nil, nil, [][]plan.Change{changes[:len(changes)/2], changes[len(changes)/2:]}, nil
}

// record enters a committed batch in the inventory. Some servers answer 200 to a
// write that they dropped, so what they return is compared with what was sent.
func (t *tenure) record(a answer) (done []plan.Change, failed []plan.Failure) {
	t.lastCommit = time.Now()
	t.env.Metrics.BatchSize.Observe(float64(a.batch.Txn.Len()))
	results := a.results
	for _, change := range a.batch.Changes {
		var stored bool
		switch results, stored = change.Confirm(results); {
		case !stored:
			failed = append(failed, plan.Failure{Change: change, Err: errNotStored})
			continue
		case change.New == nil:
			t.inv.Delete(change.Old)
		default:
			t.inv.Put(change.New)
		}
		t.env.Metrics.Changed(change.Kind, change.Reason)
		done = append(done, change)
	}
	t.env.Committed(t.id, done)
	return done, failed
}
