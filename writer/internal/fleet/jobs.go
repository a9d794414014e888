package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/internal/logonce"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
	"github.com/rollcall/rollcall/writer/internal/store"
)

// End does a job that ends a cluster. uid, unless empty, must be the cluster's.
// It calls accepted once nothing speaks against the job.
func (f *Fleet) End(ctx context.Context, clusterID, uid string, job cluster.Job, accepted func(), progress store.Progress) error {
	if err := f.session.await(ctx); err != nil {
		return err
	}
	return f.runJob(ctx, clusterID, job, progress, func(entry record.Entry) (record.Record, error) {
		err := f.mayEnd(entry, uid)
		if err == nil {
			accepted()
		}
		return entry.Record, err
	})
}

// PreviewEnd is End that writes nothing.
func (f *Fleet) PreviewEnd(ctx context.Context, clusterID, uid string, job cluster.Job, progress store.Progress) error {
	entry, err := f.Read(ctx, clusterID)
	if err != nil {
		return err
	}
	entry.Session = "" // A dry run is most useful before the watcher is stopped.
	if err := f.mayEnd(entry, uid); err != nil {
		return err
	}
	changes, err := job.Preview(ctx, f.Env, entry)
	progress(changes, 0)
	return err
}

// PurgeNode is End for a job with a node. It needs neither Run nor a record.
func (f *Fleet) PurgeNode(ctx context.Context, clusterID, uid string, job cluster.Job, progress store.Progress) error {
	// Find a bad filter before anything is written.
	if _, err := job.Preview(ctx, f.Env, record.Entry{Cluster: clusterID}); err != nil {
		return fmt.Errorf("finding the instances to purge: %w", err)
	}
	return f.runJob(ctx, clusterID, job, progress, func(entry record.Entry) (record.Record, error) {
		if entry.Index != 0 {
			return entry.Record, f.mayEnd(entry, uid)
		}
		// The record is there only to be the fence. Should the job be cut short, it expires.
		return record.Record{UID: uid, Lease: record.LeasePolicy{TTL: rules.DefaultLeaseTTL, OnStale: record.Keep, ExpireAfter: rules.DefaultExpireAfter}}, nil
	})
}

func (f *Fleet) mayEnd(entry record.Entry, uid string) error {
	switch {
	case entry.Index == 0:
		return NoRecord(entry.Cluster)
	case uid != "" && uid != entry.UID:
		return status.Errorf(codes.AlreadyExists, "cluster ID %q belongs to the cluster with UID %q (watcher %q), not %.140q, so nothing was purged",
			entry.Cluster, entry.UID, entry.Watcher, uid)
	case f.Connected(entry):
		return status.Errorf(codes.FailedPrecondition,
			"watcher %q of cluster %q is connected to writer %q and would register everything again; stop it first. If that writer was killed, wait %v",
			entry.Watcher, entry.Cluster, entry.Writer, 2*consul.SessionTTL)
	}
	return nil
}

// runJob takes a cluster's fence, unless next objects, and does a job under it.
func (f *Fleet) runJob(ctx context.Context, clusterID string, job cluster.Job, progress store.Progress,
	next func(record.Entry) (record.Record, error),
) error {
	holder, done := f.newHolder()
	defer done()
	fence, err := f.take(ctx, clusterID, holder, next)
	if err != nil {
		return err
	}
	err = job.Run(ctx, f.Env, store.New(f.Env.Env, fence, record.Adoption{}), progress)
	if err == nil && job.Ends() {
		return nil
	}
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	if unlockErr := fence.Unlock(ctx, func(*record.Record) {}); err == nil || errors.Is(unlockErr, record.ErrLost) {
		return unlockErr
	}
	return err
}

const (
	tendEvery   = 200 * time.Millisecond
	tendsAtOnce = 8
)

var tendBackoff = backoff.Schedule{First: time.Second, Last: time.Minute}

// timer is what this writer has seen of a cluster since its last hello.
type timer struct {
	stream string
	// found is when the record first turned up, if it was unattended even then. It
	// may have come out of a restore, with a watcher that is about to reconnect.
	found      time.Time
	unattended time.Time

	busy      bool
	failures  int
	logged    logonce.Causes
	notBefore time.Time
}

// tendUnattended times the leases of the clusters that no writer attends. Every
// writer does so; taking the fence decides which of them does a job.
func (f *Fleet) tendUnattended(ctx context.Context) {
	var working sync.WaitGroup
	defer working.Wait()
	ticker := time.NewTicker(tendEvery)
	defer ticker.Stop()
	var timers map[string]*timer
	// Only this goroutine touches the timers, so work that has ended sends what is left to do.
	ended := make(chan func(), tendsAtOnce)
	for running := 0; ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case finish := <-ended:
			finish()
			running--
		case <-ticker.C:
			now, listing := time.Now(), f.Listing()
			timers = f.timersFor(listing, timers, now)
			for _, entry := range listing {
				t := timers[entry.Cluster]
				if work := f.workFor(entry, t, now); work != nil && running < tendsAtOnce {
					t.busy = true
					running++
					working.Go(func() {
						err := cluster.Contain(func() error { return work(ctx) })
						ended <- func() { f.finish(entry.Cluster, t, err) }
					})
				}
			}
		}
	}
}

// timersFor returns a timer for each listed cluster that this writer may tend.
func (f *Fleet) timersFor(listing []record.Entry, before map[string]*timer, now time.Time) map[string]*timer {
	timers := make(map[string]*timer, len(listing))
	for _, entry := range listing {
		if entry.Err != nil || f.OnlyCluster != "" && f.OnlyCluster != entry.Cluster {
			continue
		}
		t := before[entry.Cluster]
		if t == nil || t.stream != entry.Stream {
			t = &timer{stream: entry.Stream}
			if !entry.Connected() {
				t.found = now
			}
		}
		if entry.Connected() {
			t.unattended = time.Time{}
		} else if t.unattended.IsZero() {
			t.unattended = now
		}
		timers[entry.Cluster] = t
	}
	return timers
}

// workFor returns what a cluster needs now, or nil.
func (f *Fleet) workFor(entry record.Entry, t *timer, now time.Time) func(context.Context) error {
	switch {
	case t == nil || t.busy || now.Before(t.notBefore):
		return nil
	case f.abandoned(entry):
		return func(ctx context.Context) error { return f.unlockAbandoned(ctx, entry.Cluster) }
	case entry.Session != "", f.StreamOf(entry) != nil: // A stream that lost its lock with a Consul session will renew it.
		return nil
	}
	var renewed time.Time
	if !entry.Stale() {
		renewed = t.unattended.Add(-entry.Unrenewed)
	}
	watched := slices.MaxFunc([]time.Time{f.session.watched(), t.found}, time.Time.Compare)
	goal := plan.GoalExpire
	switch state, _ := plan.Lease(entry.Record, renewed, watched, now); {
	case state == plan.Stale && !entry.StaleMarked:
		goal = plan.GoalMarkStale
	case state != plan.Expired:
		return nil
	}
	return func(ctx context.Context) error {
		return f.runJob(ctx, entry.Cluster, cluster.Job{Goal: goal}, nil, func(current record.Entry) (record.Record, error) {
			if current.Index != entry.Index {
				return record.Record{}, record.ErrLost
			}
			return current.Record, nil
		})
	}
}

// finish leaves a cluster alone at least until the listing has caught up with the work.
func (f *Fleet) finish(clusterID string, t *timer, err error) {
	t.failures++
	if err == nil || errors.Is(err, record.ErrLost) || errors.Is(err, consul.ErrConflict) {
		t.failures = 0
		t.logged.Reset()
	} else if t.logged.First("tend") {
		f.Env.Log.Warn("cannot tend an unattended cluster; retrying", "cluster", clusterID, "error", err)
	}
	t.busy, t.notBefore = false, tendBackoff.Due(time.Now(), t.failures)
}

// unlockAbandoned reads the record again, as the listing may only be behind.
func (f *Fleet) unlockAbandoned(ctx context.Context, clusterID string) error {
	entry, err := f.Read(ctx, clusterID)
	if err != nil || !f.abandoned(entry) {
		return err
	}
	return record.Abandon(ctx, f.Env.Consul, entry)
}
