package fleet

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// listingPause keeps a storm of reconnections from causing a listing each.
const listingPause = 100 * time.Millisecond

// Read returns a cluster's entry from Consul. It is empty if the cluster has no record.
func (f *Fleet) Read(ctx context.Context, clusterID string) (record.Entry, error) {
	return record.Read(ctx, f.Env.Consul, clusterID)
}

// Listing returns the latest listing of all clusters. It may be out of date, which
// is harmless: whatever is decided from it is guarded by the record's index.
func (f *Fleet) Listing() []record.Entry { return *f.listing.Load() }

// Listed is Read from the latest listing.
func (f *Fleet) Listed(clusterID string) record.Entry {
	entries := f.Listing()
	i, found := slices.BinarySearchFunc(entries, clusterID, func(e record.Entry, id string) int { return strings.Compare(e.Cluster, id) })
	if !found {
		return record.Entry{Cluster: clusterID}
	}
	return entries[i]
}

// watchRecords follows all records over one connection. It tells each stream what
// has become of its own, so that even an idle one learns that it was replaced.
func (f *Fleet) watchRecords(ctx context.Context) {
	var index uint64
	for pause := time.Duration(0); backoff.Sleep(ctx, pause); {
		// A restore sends indexes backwards and so ends no wait; the time limit does.
		entries, next, err := record.Watch(ctx, f.Env.Consul, index, f.auditPeriod())
		if err != nil {
			f.Env.Metrics.CountError(err)
			index, pause = 0, renewEvery
			continue
		}
		index, pause = next, listingPause
		f.listing.Store(&entries)
		for _, s := range f.Streams() {
			// A replaced stream ends without waiting for its loop, which a slow request
			// may hold up. Meanwhile its watcher's renewals would reach nobody.
			entry := f.Listed(s.Cluster)
			if entry.Err == nil && entry.Index > s.takenAt && entry.Holder != s.holder {
				s.End(entry.Lost())
			}
			s.Events.Listed(entry.Index)
		}
	}
}

// abandoned reports a record that this writer has locked for a holder that is
// gone, because the unlocking failed or a hello was committed after its timeout.
func (f *Fleet) abandoned(entry record.Entry) bool {
	return entry.Session != "" && entry.Session == f.session.id() && !f.streams.holds(entry.Holder)
}

// Connected reports whether any writer has a stream for the cluster.
func (f *Fleet) Connected(entry record.Entry) bool { return entry.Connected() && !f.abandoned(entry) }

// Elsewhere reports whether another writer has the cluster's stream.
func (f *Fleet) Elsewhere(entry record.Entry) bool {
	return entry.Connected() && entry.Session != f.session.id() && entry.Writer != f.Address
}
