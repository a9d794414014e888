package writer

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/lease"
	"github.com/rollcall/rollcall/writer/internal/record"
)

const (
	janitorTick = 200 * time.Millisecond
	maxChores   = 8
)

var choreBackoff = backoff.Schedule{First: time.Second, Last: time.Minute}

// janitor times the leases of clusters that no writer attends. Every writer has
// one; taking the fence decides which of them does a chore.
type janitor struct {
	w      *Writer
	seen   map[string]*sighting
	chores int
	done   chan outcome
}

// sighting is what this writer has seen of a cluster since its last hello.
type sighting struct {
	stream string
	// found is when the record first turned up, if it was unattended even then. It
	// may have come out of a restore, with a watcher that is about to reconnect.
	found      time.Time
	unattended time.Time

	busy     bool
	failures int
	restUpTo time.Time
}

type outcome struct {
	cluster string
	seen    *sighting
	err     error
}

func newJanitor(w *Writer) *janitor {
	return &janitor{w: w, seen: map[string]*sighting{}, done: make(chan outcome, maxChores)}
}

func (j *janitor) run(ctx context.Context) {
	var chores sync.WaitGroup
	defer chores.Wait()
	ticker := time.NewTicker(janitorTick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case outcome := <-j.done:
			j.finished(outcome)
		case <-ticker.C:
			j.patrol(ctx, &chores)
		}
	}
}

func (j *janitor) patrol(ctx context.Context, chores *sync.WaitGroup) {
	now, entries := time.Now(), j.w.records.all()
	seen := make(map[string]*sighting, len(entries))
	for _, entry := range entries {
		if only := j.w.config.OnlyCluster; entry.Err != nil || only != "" && only != entry.Cluster {
			continue
		}
		s := j.sight(entry, now)
		if seen[entry.Cluster] = s; s.busy || now.Before(s.restUpTo) || j.chores == maxChores {
			continue
		}
		if chore := j.choreFor(entry, s, now); chore != nil {
			s.busy = true
			j.chores++
			chores.Go(func() { j.done <- outcome{entry.Cluster, s, contain(func() error { return chore(ctx) })} })
		}
	}
	j.seen = seen
}

func (j *janitor) sight(entry record.Entry, now time.Time) *sighting {
	s := j.seen[entry.Cluster]
	if s == nil || s.stream != entry.Stream {
		if s = (&sighting{stream: entry.Stream}); !entry.Connected() {
			s.found = now
		}
	}
	if entry.Connected() {
		s.unattended = time.Time{}
	} else if s.unattended.IsZero() {
		s.unattended = now
	}
	return s
}

// choreFor returns what a cluster needs now, or nil.
func (j *janitor) choreFor(entry record.Entry, s *sighting, now time.Time) func(context.Context) error {
	if entry.Session != "" {
		if j.w.abandoned(entry) {
			return func(ctx context.Context) error { return j.w.unlockAbandoned(ctx, entry.Cluster) }
		}
		return nil
	}
	if j.w.streams.of(entry) != nil {
		return nil // The lock went with a Consul session, and the stream will renew it.
	}
	history := lease.History{StaleSince: entry.StaleSince, Watched: j.w.presence.watched()}
	if entry.StaleSince.IsZero() {
		history.Renewed = s.unattended.Add(-entry.Unrenewed)
	}
	if s.found.After(history.Watched) {
		history.Watched = s.found
	}
	job := cluster.Expire
	switch state, _ := lease.Decide(entry.Lease, history, now); {
	case state == lease.Stale && !entry.StaleMarked:
		job = cluster.MarkStale
	case state != lease.Expired:
		return nil
	}
	return func(ctx context.Context) error {
		return j.w.runJob(ctx, entry.Cluster, job, nil, func(current record.Entry) (record.Record, error) {
			if current.Index != entry.Index {
				return record.Record{}, record.ErrLost
			}
			return current.Record, nil
		})
	}
}

// finished rests the cluster at least until the listing has caught up.
func (j *janitor) finished(o outcome) {
	j.chores--
	if o.err == nil || errors.Is(o.err, record.ErrLost) || errors.Is(o.err, consul.ErrConflict) {
		o.seen.failures = 0
	} else if o.seen.failures++; o.seen.failures == 1 {
		j.w.env.Log.Warn("cannot tend an unattended cluster; retrying", "cluster", o.cluster, "error", o.err)
	}
	o.seen.busy, o.seen.restUpTo = false, time.Now().Add(choreBackoff.Delay(o.seen.failures))
}

// unlockAbandoned reads the record again, as the listing may only be behind.
func (w *Writer) unlockAbandoned(ctx context.Context, clusterID string) error {
	entry, err := record.Read(ctx, w.env.Consul, clusterID)
	if err != nil || !w.abandoned(entry) {
		return err
	}
	return record.Abandon(ctx, w.env.Consul, entry)
}

// runJob takes a cluster's fence, unless next objects, and does a job under it.
func (w *Writer) runJob(ctx context.Context, clusterID string, job cluster.Job, progress cluster.Progress,
	next func(record.Entry) (record.Record, error),
) error {
	holder, done := w.streams.newHolder()
	defer done()
	fence, err := w.take(ctx, clusterID, holder, next)
	if err != nil {
		return err
	}
	if err = job.Run(ctx, w.env, fence, progress); err == nil && job.Ends {
		return nil
	}
	ctx, cancel := farewell(ctx)
	defer cancel()
	if unlock := fence.Unlock(ctx, func(*record.Record) {}); err == nil || errors.Is(unlock, record.ErrLost) {
		return unlock
	}
	return err
}
