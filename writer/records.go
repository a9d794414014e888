package writer

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// listingPause keeps a storm of reconnections from causing a listing each.
const listingPause = 100 * time.Millisecond

// records is the latest listing of all clusters. It may be out of date, which is
// harmless: whatever is decided from it is guarded by the record's index.
type records struct {
	latest atomic.Pointer[[]record.Entry]
}

func (r *records) all() []record.Entry {
	if entries := r.latest.Load(); entries != nil {
		return *entries
	}
	return nil
}

// of returns an empty entry for a cluster that has no record.
func (r *records) of(clusterID string) record.Entry {
	entries := r.all()
	i, found := slices.BinarySearchFunc(entries, clusterID, func(e record.Entry, id string) int { return strings.Compare(e.Cluster, id) })
	if !found {
		return record.Entry{Cluster: clusterID}
	}
	return entries[i]
}

// watchRecords follows all records over one connection. It tells each stream what
// has become of its own, so that even an idle one learns that it was replaced.
func (w *Writer) watchRecords(ctx context.Context) {
	var index uint64
	for pause := time.Duration(0); backoff.Sleep(ctx, pause); {
		// A restore sends indexes backwards and so ends no wait; the time limit does.
		entries, next, err := record.Watch(ctx, w.env.Consul, index, w.auditPeriod())
		if w.env.Count(err); err != nil {
			index, pause = 0, renewEvery
			continue
		}
		index, pause = next, listingPause
		w.records.latest.Store(&entries)
		for _, s := range w.streams.all() {
			s.sighted(w.records.of(s.cluster))
		}
	}
}

// sighted ends a replaced stream without waiting for its loop, which a slow
// request may hold up. Meanwhile its watcher's renewals would reach nobody.
func (s *stream) sighted(entry record.Entry) {
	if entry.Err == nil && entry.Index > s.takenAt && entry.Holder != s.holder {
		s.end(entry.Lost())
	}
	s.loop.Sighted(entry.Index)
}

// abandoned reports a record that this writer has locked for a holder that is
// gone, because the unlocking failed or a hello was committed after its timeout.
func (w *Writer) abandoned(entry record.Entry) bool {
	return entry.Session != "" && entry.Session == w.presence.session() && !w.streams.holds(entry.Holder)
}

// connected reports whether a writer has a stream for the cluster.
func (w *Writer) connected(entry record.Entry) bool { return entry.Connected() && !w.abandoned(entry) }
