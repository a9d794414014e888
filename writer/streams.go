package writer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// stream is a Sync call that has taken its cluster.
type stream struct {
	cluster string
	holder  string
	// takenAt is the Raft index of the hello, which orders streams of one cluster.
	takenAt uint64
	since   time.Time
	inbox   *desired.Inbox
	loop    *cluster.Loop

	end   context.CancelCauseFunc
	ended <-chan struct{}
}

// lag is how long the oldest change without an ack has waited.
func (s *stream) lag(standing cluster.Standing) time.Duration {
	if !standing.Waiting.IsZero() {
		return time.Since(standing.Waiting)
	}
	if _, since := s.inbox.Received(); !since.IsZero() {
		return time.Since(since)
	}
	return 0
}

// streams knows who, in this writer, has or is taking a fence.
type streams struct {
	mu        sync.Mutex
	byCluster map[string]*stream
	holders   map[string]struct{}
}

func newStreams() *streams {
	return &streams{byCluster: map[string]*stream{}, holders: map[string]struct{}{}}
}

// newHolder returns a value for record.Record.Holder, and the function to call
// once nothing more is done in its name.
func (ss *streams) newHolder() (string, func()) {
	holder := uuid.NewString()
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.holders[holder] = struct{}{}
	return holder, func() {
		ss.mu.Lock()
		defer ss.mu.Unlock()
		delete(ss.holders, holder)
	}
}

func (ss *streams) holds(holder string) bool {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	_, ok := ss.holders[holder]
	return ok
}

// add makes a stream its cluster's, and ends the earlier of two. The fence would
// stop that one anyway; this only tells it sooner.
func (ss *streams) add(s *stream) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if other := ss.byCluster[s.cluster]; other != nil {
		if other.takenAt > s.takenAt {
			s, other = other, s
		}
		other.end(fmt.Errorf("%w by a later hello", record.ErrLost))
	}
	ss.byCluster[s.cluster] = s
}

func (ss *streams) remove(s *stream) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.byCluster[s.cluster] == s {
		delete(ss.byCluster, s.cluster)
	}
}

// of returns the stream that a record names, if this writer has it.
func (ss *streams) of(entry record.Entry) *stream {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if s := ss.byCluster[entry.Cluster]; s != nil && s.holder == entry.Holder {
		return s
	}
	return nil
}

func (ss *streams) all() []*stream {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return slices.Collect(maps.Values(ss.byCluster))
}

func (ss *streams) endAll(cause error) {
	for _, s := range ss.all() {
		s.end(cause)
	}
}
