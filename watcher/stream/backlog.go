package stream

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// backlog is what the present stream has yet to send. It is a set of Services,
// not a queue of events, and it is empty between streams, since each of those
// starts with a snapshot. So it does not grow during an outage.
type backlog struct {
	wake chan struct{}

	mu       sync.Mutex
	dirty    map[string]struct{} // nil between streams
	since    time.Time           // when the first Service in dirty was marked
	snapshot bool
}

// work is a snapshot, or else the dirty Services in order.
type work struct {
	snapshot bool
	services []string
	since    time.Time
}

func newBacklog() *backlog { return &backlog{wake: make(chan struct{}, 1)} }

func (b *backlog) open() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dirty, b.snapshot = map[string]struct{}{}, false
}

func (b *backlog) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dirty = nil
}

func (b *backlog) mark(services []string) {
	defer b.signal()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.dirty == nil {
		return
	}
	if len(b.dirty) == 0 {
		b.since = time.Now()
	}
	for _, service := range services {
		b.dirty[service] = struct{}{}
	}
}

func (b *backlog) requestSnapshot() {
	defer b.signal()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.snapshot = true
}

func (b *backlog) snapshotIsDue() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.snapshot
}

// take empties the backlog. The caller must read the Source afterwards, so that
// a change in between is marked again.
func (b *backlog) take() work {
	b.mu.Lock()
	defer b.mu.Unlock()
	w := work{snapshot: b.snapshot, services: slices.Sorted(maps.Keys(b.dirty)), since: b.since}
	b.snapshot = false
	if len(b.dirty) > 0 {
		b.dirty = map[string]struct{}{}
	}
	return w
}

func (b *backlog) signal() {
	select {
	case b.wake <- struct{}{}:
	default:
	}
}
