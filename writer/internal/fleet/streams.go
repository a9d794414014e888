package fleet

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/rollcall/rollcall/writer/internal/record"
)

// streams knows who, in this writer, has or is taking a fence.
type streams struct {
	mu        sync.Mutex
	byCluster map[string]*Stream
	holders   map[string]struct{}
}

func newStreams() *streams {
	return &streams{byCluster: map[string]*Stream{}, holders: map[string]struct{}{}}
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
func (ss *streams) add(s *Stream) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if other := ss.byCluster[s.Cluster]; other != nil {
		if other.takenAt > s.takenAt {
			s, other = other, s
		}
		other.End(fmt.Errorf("%w by a later hello", record.ErrLost))
	}
	ss.byCluster[s.Cluster] = s
}

func (ss *streams) remove(s *Stream) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.byCluster[s.Cluster] == s {
		delete(ss.byCluster, s.Cluster)
	}
}

// StreamOf returns the stream that a record names, if this writer has it.
func (f *Fleet) StreamOf(entry record.Entry) *Stream { return f.streams.of(entry) }

// Streams returns this writer's streams, in no order.
func (f *Fleet) Streams() []*Stream { return f.streams.all() }

func (ss *streams) of(entry record.Entry) *Stream {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if s := ss.byCluster[entry.Cluster]; s != nil && s.holder == entry.Holder {
		return s
	}
	return nil
}

func (ss *streams) all() []*Stream {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return slices.Collect(maps.Values(ss.byCluster))
}

func (ss *streams) endAll(cause error) {
	for _, s := range ss.all() {
		s.End(cause)
	}
}
