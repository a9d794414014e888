package mirror

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/watch"
)

const (
	// maxSilence is how long a watch may bring nothing new before its kind is checked.
	maxSilence = 2 * time.Minute

	// watchLifetime is when a watch is checked and replaced even if it is busy.
	// Events and bookmarks do not show that none was lost.
	watchLifetime = 5 * time.Minute

	// minWatch is how long a watch must have lasted to be worth resuming.
	minWatch = time.Second
)

// follower keeps one table in step with the cluster, from one list until anything
// goes wrong. Unlike an informer it never retries, so no failure goes unnoticed.
// Only position, requests and misled may be used outside run.
type follower struct {
	resource
	mirror *Mirror
	// requests asks for a check. The channel that is sent is closed if it passes.
	requests chan chan struct{}
	// reached is the version up to which the table is complete.
	reached atomic.Uint64

	// misled is set, before onFollowing is called, if the list cannot be trusted.
	misled error

	undone undoneStates
	stamps map[string]stamp
	// watching is nil while the API server's watch cache is ahead of etcd.
	watching *openWatch
	onOpen   func()
	// lastNews is when the table was last checked, or the watch last moved it on.
	lastNews time.Time

	check *check // nil between checks
	// waiting are the requests for the next check.
	waiting []chan struct{}
	// resumed is set if a watch was resumed since the last check began.
	resumed bool
}

func newFollower(m *Mirror, r resource) *follower {
	if m.undone[r.name] == nil {
		m.undone[r.name] = undoneStates{}
	}
	return &follower{resource: r, mirror: m, undone: m.undone[r.name], requests: make(chan chan struct{})}
}

func (f *follower) position() version { return version(f.reached.Load()) }

func (f *follower) advance(to version) {
	f.reached.Store(uint64(max(to, f.position())))
	f.lastNews = time.Now()
}

// run lists, calls onFollowing, and follows until anything goes wrong.
func (f *follower) run(ctx context.Context, onFollowing func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f.onOpen = onFollowing
	if err := f.start(ctx); err != nil {
		return err
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		timer.Reset(time.Until(f.deadline()))
		if err := f.await(ctx, timer.C); err != nil {
			return err
		}
		if err := f.advanceCheck(ctx); err != nil {
			return err
		}
	}
}

func (f *follower) start(ctx context.Context) error {
	cached, err := f.cacheVersion(ctx)
	if err != nil {
		return err
	}
	listed, err := f.load(ctx)
	if err != nil {
		return err
	}
	f.stamps = listed.stamps
	f.advance(listed.version)
	// Failing now would stop the other kinds before they learn what was undone.
	f.misled = f.undone.vet(ctx, f.resource, listed)
	if f.misled != nil {
		f.onOpen()
		<-ctx.Done()
		return ctx.Err()
	}
	// An API server that outlived a restore of etcd would replay the events that
	// the restore undid, and miss new ones. Frequent checks stand in for the watch.
	if cached > listed.version {
		f.mirror.warnOnce("the API server's watch cache is ahead of etcd; polling in place of watching", "cure", "restart every API server")
		f.onOpen()
		return nil
	}
	f.reopen(ctx)
	if err := f.awaitAnswer(ctx); err != nil {
		return err
	}
	f.onOpen()
	return nil
}

// awaitAnswer waits for the answer to the first watch. The mirror is not current
// without one, so that silence needs a cause in the log.
func (f *follower) awaitAnswer(ctx context.Context) error {
	select {
	case <-f.watching.answered:
		return f.watching.err
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(requestTimeout):
		return fmt.Errorf("cannot watch %s: no answer in %v; look for a proxy that buffers responses", f.name, requestTimeout)
	}
}

func (f *follower) reopen(ctx context.Context) {
	if f.watching != nil {
		f.watching.stop()
	}
	f.watching = f.startWatch(ctx, f.position())
}

// deadline returns when the next check is due, or the present one runs out of time.
func (f *follower) deadline() time.Time {
	switch {
	case f.check != nil:
		return f.check.deadline(f.lastNews)
	case f.watching == nil:
		return f.lastNews.Add(f.mirror.config.ProbeInterval)
	default:
		return earlier(f.lastNews.Add(maxSilence), f.watching.began.Add(watchLifetime))
	}
}

// await waits for one thing to happen, and takes it in.
func (f *follower) await(ctx context.Context, deadline <-chan time.Time) error {
	var (
		events <-chan watch.Event
		listed <-chan listResult
	)
	if f.watching != nil {
		events = f.watching.events
	}
	if f.check != nil {
		listed = f.check.result
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-deadline:
	case request := <-f.requests:
		f.waiting = append(f.waiting, request)
	case result := <-listed:
		return f.takeList(result)
	case event, open := <-events:
		if !open {
			return f.resume(ctx)
		}
		return f.apply(event)
	}
	return nil
}

// resume follows a watch that has ended with another, and with a check: behind a
// load balancer, a clean end is all that shows of an outage and a restore.
func (f *follower) resume(ctx context.Context) error {
	if f.watching.err != nil {
		return f.watching.err
	}
	if time.Since(f.watching.began) < minWatch {
		return f.interrupted()
	}
	f.reopen(ctx)
	f.resumed = true
	return nil
}

func (f *follower) interrupted() error {
	return fmt.Errorf("the watch of %s %w", f.name, errInterrupted)
}

func (f *follower) apply(event watch.Event) error {
	o, ok := event.Object.(object)
	if !ok || event.Type == watch.Error {
		return f.interrupted()
	}
	key, stamp := keyOf(o), stampOf(o)
	switch event.Type {
	case watch.Bookmark:
		// A watch cache that has stopped may go on sending the same bookmark.
		if stamp.version > f.position() {
			f.advance(stamp.version)
		}
		return nil
	case watch.Deleted:
		delete(f.stamps, key)
		f.store.drop(o)
	default:
		f.stamps[key] = stamp
		f.store.put(o)
	}
	f.advance(stamp.version)
	if f.check != nil {
		f.check.changed(key, stamp.version)
	}
	return nil
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
