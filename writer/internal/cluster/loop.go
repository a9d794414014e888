// Package cluster carries out the plans of one cluster: a Loop for a live stream,
// a Job for a cluster without one. The rules are in package plan.
package cluster

import (
	"context"
	"errors"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/contain"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
	"github.com/rollcall/rollcall/writer/internal/store"
)

// ErrExpired ends a stream that stayed open but did not renew.
var ErrExpired = errors.New("the lease has expired, and the cluster has been removed from Consul")

var stepBackoff = backoff.Schedule{First: 50 * time.Millisecond, Last: 3 * time.Second}

// Env is what a writer's clusters share.
type Env struct {
	*store.Env
	ReapHold time.Duration
	// Watched gives the argument of that name for plan.Lease.
	Watched func() time.Time
}

// Loop keeps Consul equal to what one stream describes: it takes events, plans,
// commits and acks. Other goroutines reach it through Inbox, Events and Report.
type Loop struct {
	Inbox  *desired.Inbox
	Events *Events
	Report *Report

	env     *Env
	planner *planner
	store   *store.Store
	audit   *audit
}

// NewLoop returns the loop for a stream that has just taken the fence.
func NewLoop(env *Env, fence *record.Fence, hello *rollcallv1.Hello, limits desired.Limits, report *Report) *Loop {
	p := newSyncPlanner(env, hello, fence.Record, limits)
	l := &Loop{Inbox: desired.NewInbox(limits), Events: newEvents(), Report: report, env: env, planner: p}
	l.store = store.New(env.Env, fence, p.Scope)
	l.audit = &audit{store: l.store, results: make(chan readResult, auditReadsAtOnce)}
	p.Stored, p.log, p.target = l.store.Inventory, l.store.Log, l.store
	p.setTimes = func(in *plan.Input) {
		in.Renewed = l.Events.Renewed() // first, so that no doubt before this renewal is missed
		in.Doubted, in.Watched = *l.Events.doubted.Load(), env.Watched()
	}
	p.read = func(ctx context.Context, in *plan.Input) error {
		in.Reread()
		defer in.Reread()
		return l.store.Load(ctx, in.Layout)
	}
	return l
}

// newSyncPlanner returns a planner with the input that a hello gives.
func newSyncPlanner(env *Env, hello *rollcallv1.Hello, rec record.Record, limits desired.Limits) *planner {
	layout := LayoutOf(hello)
	state := plan.NewState(plan.AdoptionOf(hello.GetAdoption().GetSyncTag(), layout, rec.Adopted), rec)
	return &planner{Input: plan.Input{
		State: state, Cluster: hello.GetClusterId(), Layout: layout,
		MaxInstances: limits.MaxInstances, ReapHold: env.ReapHold, AddressGrace: hello.GetAddressGrace().AsDuration(),
	}}
}

func LayoutOf(hello *rollcallv1.Hello) plan.Layout {
	return plan.LayoutOf(hello.GetClusterId(), hello.GetNodeName(), int(hello.GetNodeCapacity()))
}

// fatal marks an error that ends the loop. After any other it tries again.
type fatal struct{ error }

// Run works until ctx ends or the stream cannot go on, and returns why. It
// leaves the record locked.
func (l *Loop) Run(ctx context.Context) error {
	defer l.audit.readers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var failingSince time.Time
	for failures := 0; ctx.Err() == nil; {
		deadline, err := l.step(ctx)
		if end, ok := errors.AsType[fatal](err); ok {
			return end.error
		}
		if bug, ok := errors.AsType[contain.Panic](errors.Join(err, l.audit.err)); ok {
			return bug
		}
		if err == nil {
			failures, failingSince = 0, time.Time{}
			l.Report.setTrouble(l.audit.err, l.audit.failingSince)
			l.wait(ctx, deadline)
			continue
		}
		// A single failure is usually a lost race or connection, which the next step mends.
		failures++
		if !failingSince.After(l.store.LastCommit()) {
			failingSince = time.Now()
		}
		if failures > 1 && ctx.Err() == nil {
			l.Report.setTrouble(err, failingSince)
		}
		backoff.Sleep(ctx, stepBackoff.Delay(failures))
	}
	return context.Cause(ctx)
}

// step does all that can be done now, and returns when to go on if there is no
// news. Work stays dirty until it has succeeded, so a failed step is simply repeated.
func (l *Loop) step(ctx context.Context) (deadline time.Time, err error) {
	l.receive()
	p := plan.Plan{Partial: true}
	for paused := false; p.Partial; {
		p, err = l.plan(ctx)
		if err == nil {
			paused, err = l.commit(ctx, p)
		}
		if err != nil || paused {
			return time.Now(), err
		}
	}
	// Only a new plan knows when failures are due and what fits the limit now, and records
	// an adoption that is complete. Changes that it finds wait for the next step.
	if len(p.Services) > 0 && l.planner.Unsettled() {
		p, err = l.plan(ctx)
		if err != nil {
			return time.Time{}, err
		}
		if len(p.Services) > 0 {
			p.Deadline = time.Now()
		}
	}
	l.Report.setAsked(l.planner.Asked())
	return p.Deadline, l.ack(ctx)
}

// receive takes in what the stream and the background reads have brought.
func (l *Loop) receive() {
	for len(l.audit.results) > 0 {
		l.planner.found(l.audit.merge(<-l.audit.results))
	}
	if update, ok := l.Inbox.Drain(); ok {
		l.planner.Receive(update)
		l.Report.setReceived(update)
		if update.Snapshot != 0 {
			l.audit.afterSnapshot(update.Snapshot)
		}
	}
}

func (l *Loop) plan(ctx context.Context) (plan.Plan, error) {
	if err := l.store.RenewFence(ctx); errors.Is(err, record.ErrLost) || errors.Is(err, record.ErrUnreadable) {
		return plan.Plan{}, fatal{err}
	} else if err != nil {
		return plan.Plan{}, err
	}
	l.planner.Trusted = l.store.State() == store.Trusted
	p, err := l.planner.decide(ctx)
	switch {
	case errors.Is(err, catalog.ErrAgentNode) && p.Need == plan.NeedNothing: // and not from opening a further node
		return p, fatal{err}
	case p.Need == plan.NeedExpiry:
		return p, l.expire(ctx)
	}
	return p, err
}

// expire removes the cluster, unless a renewal stops it. The next step then puts
// back what has been removed.
func (l *Loop) expire(ctx context.Context) error {
	ctx, stop := l.Events.untilRenewed(ctx, l.planner.Renewed)
	defer stop()
	expiry := Job{Goal: plan.GoalExpire}
	if err := expiry.Run(ctx, l.env, l.store, nil); err != nil {
		l.store.Distrust()
		return err
	}
	return fatal{ErrExpired}
}

// ack reports what is done, and goes on with the audit, once no Service is dirty.
func (l *Loop) ack(ctx context.Context) error {
	if !l.planner.Described() || l.planner.Dirty() {
		return nil
	}
	if l.audit.finishedSnapshot() {
		for _, node := range l.planner.UnusedNodes() {
			if err := l.store.Close(ctx, node); l.store.State() == store.Unfenced || contain.Panicked(err) {
				return err
			} else if err != nil {
				l.store.Log.Warn("cannot give up a node that is no longer used", "node", node, "error", err)
			}
		}
	}
	l.audit.advance(ctx)
	l.Report.ack(l.audit.unreadSnapshot(), summaryOf(&l.planner.Input))
	return nil
}

// wait returns when there may be work.
func (l *Loop) wait(ctx context.Context, deadline time.Time) {
	if l.planner.Dirty() || l.audit.finishedSnapshot() {
		return
	}
	var alarm <-chan time.Time
	if !deadline.IsZero() {
		alarm = time.After(time.Until(deadline))
	}
	var renewals <-chan struct{}
	if l.store.Record().Stale() {
		renewals = l.Events.renewals
	}
	select {
	case <-ctx.Done():
	case <-alarm:
	case <-renewals:
	case <-l.Inbox.News():
	case index := <-l.Events.listed:
		l.store.VerifyFence(ctx, index)
	case survey := <-l.Events.surveys:
		l.planner.Age(time.Now())
		if l.planner.Described() {
			l.audit.afterSurvey(survey)
		}
	case result := <-l.audit.results:
		l.planner.found(l.audit.merge(result))
	case order := <-l.Events.orders:
		order(ctx)
	}
}
