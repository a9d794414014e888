package store

import (
	"context"
	"sync"
	"time"
)

// sharePatience is how long a read waits for an earlier one of its node, which may hang.
const sharePatience = time.Second

// sharedReads lets the clusters on one node share their reads of it. Those who come too
// late for a read wait for its end, and share the next. The zero value is ready for use.
type sharedReads[T any] struct {
	// keep makes an outcome serve later callers too.
	keep bool

	mu     sync.Mutex
	latest map[string]*sharedRead[T] // by node
}

type sharedRead[T any] struct {
	began time.Time
	done  chan struct{}
	// finished is false if the caller that made the read gave it up.
	finished bool
	value    T
	err      error
}

// get returns the outcome of a read of the node that began after the given time.
func (s *sharedReads[T]) get(ctx context.Context, node string, after time.Time, read func(context.Context, string) (T, error)) (none T, _ error) {
	for {
		r, isMine := s.join(node)
		if isMine {
			return s.run(ctx, node, r, read)
		}
		fresh := r.began.After(after)
		var impatient <-chan time.Time
		if !fresh {
			impatient = time.After(sharePatience)
		}
		select {
		case <-ctx.Done():
			return none, ctx.Err()
		case <-impatient:
			s.forget(node, r)
		case <-r.done:
			if fresh && r.finished {
				return r.value, r.err
			}
			s.forget(node, r)
		}
	}
}

// join returns the node's latest read, or else a new one that the caller must run.
func (s *sharedReads[T]) join(node string) (_ *sharedRead[T], isNew bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.latest[node]; r != nil {
		return r, false
	}
	if s.latest == nil {
		s.latest = map[string]*sharedRead[T]{}
	}
	s.latest[node] = &sharedRead[T]{began: time.Now(), done: make(chan struct{})}
	return s.latest[node], true
}

func (s *sharedReads[T]) run(ctx context.Context, node string, r *sharedRead[T], read func(context.Context, string) (T, error)) (T, error) {
	defer close(r.done)
	r.value, r.err = read(ctx, node)
	r.finished = ctx.Err() == nil
	if !s.keep || r.err != nil {
		s.forget(node, r)
	}
	return r.value, r.err
}

func (s *sharedReads[T]) forget(node string, r *sharedRead[T]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest[node] == r {
		delete(s.latest, node)
	}
}
