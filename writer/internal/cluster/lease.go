package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/lease"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// ErrExpired ends a stream that stayed open but did not renew.
var ErrExpired = errors.New("the lease has expired, and the cluster has been removed from Consul")

// Renew renews the lease.
func (l *Loop) Renew() {
	now := time.Now()
	if l.renewed.Store(&now); l.stale.Load() {
		offer(l.nudges, struct{}{})
	}
	if stop := l.stopExpiry.Load(); stop != nil {
		(*stop)()
	}
}

// Renewed returns the time of the last renewal.
func (l *Loop) Renewed() time.Time { return *l.renewed.Load() }

// Unlock leaves the cluster unattended, for any writer to time its lease. It
// must not be called before Run has returned.
func (l *Loop) Unlock(ctx context.Context) error {
	unrenewed := min(time.Since(l.Renewed()), time.Since(l.env.Watched()))
	return l.fence.Unlock(ctx, func(rec *record.Record) {
		if rec.Unrenewed = max(unrenewed, 0); l.Renewed().After(rec.StaleSince) {
			rec.StaleSince, rec.StaleMarked = time.Time{}, false // the loop had no time to
		}
	})
}

// tendLease moves the lease of a cluster whose stream is open.
func (l *Loop) tendLease(ctx context.Context) error {
	rec, now := l.fence.Record(), time.Now()
	history := lease.History{Renewed: l.Renewed(), StaleSince: rec.StaleSince, Watched: l.env.Watched()}
	state, due := lease.Decide(rec.Lease, history, now)
	switch {
	case state == lease.Expired:
		return l.expire(ctx, history.Renewed)
	case state == lease.Stale && rec.StaleSince.IsZero():
		if err := l.becomeStale(ctx); err != nil {
			return err
		}
		return l.tendLease(ctx)
	case state == lease.Live && !rec.StaleSince.IsZero():
		if err := l.update(ctx, func(rec *record.Record) { rec.StaleSince, rec.StaleMarked = time.Time{}, false }); err != nil {
			return err
		}
		l.log.Info("cluster is live again")
	}
	l.leaseDue = due
	l.stale.Store(state == lease.Stale)
	if ready := readyHealth(rec); ready != l.ready {
		l.ready = ready
		l.markAll(byLease)
	}
	return nil
}

// expire removes the cluster, unless a renewal after the given one stops it. The
// next step then puts back what has been removed.
func (l *Loop) expire(ctx context.Context, renewed time.Time) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	l.stopExpiry.Store(&stop)
	if l.Renewed().After(renewed) {
		stop()
	}
	if err := l.run(ctx, Expire, nil); err != nil {
		l.loaded = false
		return err
	}
	return final{ErrExpired}
}

func (t *tenure) becomeStale(ctx context.Context) error {
	if err := t.update(ctx, func(rec *record.Record) { rec.StaleSince = time.Now() }); err != nil {
		return err
	}
	policy := t.fence.Record().Lease
	t.log.Warn("cluster is stale: its watcher has not renewed the lease",
		"ttl", policy.TTL, "on_stale", policy.OnStale, "expire_after", policy.ExpireAfter)
	return nil
}

// readyHealth is what the check of a ready endpoint shows.
func readyHealth(rec *record.Record) catalog.Health {
	switch {
	case rec.StaleSince.IsZero():
	case rec.Lease.OnStale == lease.Warning:
		return catalog.StaleWarning
	case rec.Lease.OnStale == lease.Critical:
		return catalog.StaleCritical
	}
	return catalog.Ready
}
