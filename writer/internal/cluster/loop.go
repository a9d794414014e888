package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

var stepBackoff = backoff.Schedule{First: 50 * time.Millisecond, Last: 3 * time.Second}

// Loop keeps Consul equal to what one stream describes. Its exported methods
// may be called from any goroutine; all else belongs to Run's.
type Loop struct {
	*tenure
	layout plan.Layout
	inbox  *desired.Inbox
	report *Report

	renewed    atomic.Pointer[time.Time]
	stopExpiry atomic.Pointer[context.CancelFunc]
	stale      atomic.Bool
	nudges     chan struct{}
	sightings  chan uint64
	probes     chan Probe
	reaps      chan reapOrder

	// want is nil until the first complete snapshot. Nothing is removed before.
	want          map[string]*desired.Service
	received      uint64
	oldestChange  time.Time
	snapshotIsNew bool // neither the hold nor adoption has seen it
	loaded        bool
	doubted       bool // the record was seen at another index
	ready         catalog.Health

	dirty    dirtySet
	explicit map[string]struct{} // emptied by deltas, and not written yet
	held     map[string]struct{}
	adopter  adopter
	retries  retries
	sweep    sweep
	contests contests

	leaseDue time.Time
}

// NewLoop returns the loop for a stream that has just taken the fence.
func NewLoop(env *Env, fence *record.Fence, hello *rollcallv1.Hello, inbox *desired.Inbox) *Loop {
	layout := LayoutOf(hello)
	adoption, pending := adoptionFor(hello, layout, fence.Record().Adopted)
	l := &Loop{
		tenure:    newTenure(env, fence, adoption),
		layout:    layout,
		inbox:     inbox,
		nudges:    make(chan struct{}, 1),
		sightings: make(chan uint64, 1),
		probes:    make(chan Probe, 1),
		reaps:     make(chan reapOrder),
		ready:     catalog.Ready,
		dirty:     dirtySet{},
		explicit:  map[string]struct{}{},
		adopter:   adopter{pending: pending},
		retries:   retries{},
		contests:  contests{},
		sweep:     sweep{results: make(chan readResult, sweepWidth)},
	}
	l.report = newReport(l.log, env.Metrics)
	l.Renew()
	return l
}

// LayoutOf returns the layout that a hello asks for.
func LayoutOf(hello *rollcallv1.Hello) plan.Layout {
	return plan.LayoutOf(hello.GetClusterId(), hello.GetNodeName(), int(hello.GetNodeCapacity()))
}

// Report returns what the loop has to tell.
func (l *Loop) Report() *Report { return l.report }

// Sighted tells the loop at which index its record was seen; 0 if it was missing.
func (l *Loop) Sighted(index uint64) { offer(l.sightings, index) }

// offer leaves the latest value in a channel that holds one, without blocking.
func offer[T any](slot chan T, value T) {
	select {
	case <-slot:
	default:
	}
	select {
	case slot <- value:
	default:
	}
}

// final marks an error that ends the loop. After any other it tries again.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// Run works until ctx ends or the stream cannot go on, and returns why. It
// leaves the record locked, for the caller to Unlock.
func (l *Loop) Run(ctx context.Context) error {
	var readers sync.WaitGroup
	defer readers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l.sweep.spawn = func(read func(context.Context)) { readers.Go(func() { read(ctx) }) }

	for failures := 0; ctx.Err() == nil; {
		err := l.step(ctx)
		if end, ok := errors.AsType[final](err); ok {
			return end.error
		}
		if err == nil {
			failures = 0
			l.report.setTrouble(l.sweep.err)
			l.wait(ctx)
		} else if ctx.Err() == nil {
			if failures++; failures > 1 { // one lost race or connection is no news
				l.report.setTrouble(err)
			}
			backoff.Sleep(ctx, stepBackoff.Delay(failures))
		}
	}
	return context.Cause(ctx)
}

// step does all that can be done now. Each part leaves its work marked as undone
// until it has succeeded, so a failed step is simply repeated.
func (l *Loop) step(ctx context.Context) error {
	l.absorb()
	parts := []func(context.Context) error{l.renewFence, l.tendLease}
	switch {
	case l.want != nil:
		parts = append(parts, l.load, l.openNodes, l.adopt, l.tendHold, l.round, l.adopt, l.settle)
	case l.stale.Load():
		parts = append(parts, l.load, l.round)
	}
	for _, part := range parts {
		if err := part(ctx); err != nil {
			return err
		}
	}
	return nil
}

// absorb takes in what the stream and the background reads have brought.
func (l *Loop) absorb() {
	l.collectReads()
	update, ok := l.inbox.Drain()
	if !ok {
		return
	}
	l.received = update.Sequence
	if l.oldestChange.IsZero() {
		l.oldestChange = update.Since
		l.report.setWaiting(update.Since)
	}
	for name := range update.Touched {
		l.dirty[name] = byDelta
		delete(l.held, name)
		if delete(l.explicit, name); update.Services[name].Emptied() {
			l.explicit[name] = struct{}{}
		}
	}
	if update.Snapshot != 0 {
		l.markAll(bySnapshot)
		l.want, l.snapshotIsNew = update.Services, true
		l.markAll(bySnapshot)
		l.sweep.owe(update.Snapshot, l.loaded)
		return
	}
	for name, service := range update.Services {
		if l.want[name] = service; service == nil {
			delete(l.want, name)
		}
	}
}

func (l *Loop) mark(service string, reason rollcallv1.ChangeReason) {
	if _, already := l.dirty[service]; !already {
		l.dirty[service] = reason
	}
}

func (l *Loop) markAll(reason rollcallv1.ChangeReason) {
	for service := range l.want {
		l.mark(service, reason)
	}
	for service := range l.inv.Services() {
		l.mark(service, reason)
	}
}

// renewFence recovers from a request with an unknown outcome, and from a record
// that someone else has touched.
func (l *Loop) renewFence(ctx context.Context) error {
	if l.doubted && !l.unsure {
		intact, err := l.fence.Intact(ctx)
		if err != nil && !errors.Is(err, record.ErrUnreadable) {
			return err
		}
		l.unsure = !intact
	}
	if l.doubted = false; !l.unsure {
		return nil
	}
	err := l.fence.Renew(ctx)
	if errors.Is(err, record.ErrLost) || errors.Is(err, record.ErrUnreadable) {
		return final{err}
	}
	if l.env.Count(err); err == nil {
		l.unsure, l.loaded = false, false
	}
	return err
}

// load reads the cluster's nodes if what is known of them cannot be trusted.
func (l *Loop) load(ctx context.Context) error {
	if l.loaded {
		return nil
	}
	l.markAll(byRepair)
	if err := l.survey(ctx, *l.fence.Record(), l.layout); err != nil {
		return err
	}
	l.loaded = true
	if l.snapshotIsNew {
		l.markAll(bySnapshot)
	} else {
		l.markAll(byRepair)
	}
	return nil
}

// settle acks what is done, and goes on with the sweep.
func (l *Loop) settle(ctx context.Context) error {
	if len(l.dirty) > 0 {
		return nil
	}
	if l.sweep.finishedSnapshot() {
		if err := l.closeOldNodes(ctx); err != nil {
			return err
		}
	}
	l.advanceSweep()
	l.publishSummary()
	acked := l.sweep.ackable(l.received)
	if acked == l.received && !l.oldestChange.IsZero() {
		l.env.Metrics.CommitDelay.Observe(time.Since(l.oldestChange).Seconds())
		l.oldestChange = time.Time{}
	}
	l.report.ack(acked, l.oldestChange)
	return nil
}

// wait returns when there may be work.
func (l *Loop) wait(ctx context.Context) {
	if len(l.dirty) > 0 && (l.want != nil || l.stale.Load()) {
		return
	}
	var alarm <-chan time.Time
	if due := earliest(l.leaseDue, l.holdDue(), l.retryDue()); !due.IsZero() {
		timer := time.NewTimer(time.Until(due))
		defer timer.Stop()
		alarm = timer.C
	}
	select {
	case <-ctx.Done():
	case <-alarm:
	case <-l.inbox.News():
	case <-l.nudges:
	case index := <-l.sightings:
		l.doubted = index != l.fence.Index()
	case probe := <-l.probes:
		l.audit(probe)
	case result := <-l.sweep.results:
		l.merge(result)
	case order := <-l.reaps:
		order.done <- l.reap(ctx, order)
	}
}

// earliest ignores zero times.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}
