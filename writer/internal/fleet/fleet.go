// Package fleet knows which clusters exist and who attends them. It gives each
// stream its loop, and times the leases of the clusters that have none. Its
// refusals are part of the protocol, so they are gRPC statuses.
package fleet

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/record"
	"github.com/rollcall/rollcall/writer/internal/store"
)

// cleanupTimeout bounds a request that tidies up after its caller's context has ended.
const cleanupTimeout = 2 * time.Second

// Config has the fields of writer.Config, with their defaults filled in.
type Config struct {
	Address, OnlyCluster    string
	AuditInterval, ReapHold time.Duration
}

// Fleet is one writer's part in looking after all clusters.
type Fleet struct {
	Config
	Env *cluster.Env

	session *session
	listing atomic.Pointer[[]record.Entry]
	holders sync.Map // of the streams and jobs that have, or are taking, a fence

	mu      sync.Mutex
	streams map[string]*Stream // by cluster
}

// New returns a fleet, which takes no cluster before Run is called.
func New(env *store.Env, config Config) *Fleet {
	f := &Fleet{Config: config, streams: map[string]*Stream{}}
	f.session = newSession(env, "rollcall writer "+config.Address, func(cause error) {
		for _, s := range f.Streams() {
			s.End(cause)
		}
	})
	f.Env = &cluster.Env{Env: env, ReapHold: config.ReapHold, Watched: f.session.watched}
	f.listing.Store(new([]record.Entry))
	return f
}

func (f *Fleet) Ready() error { return f.session.contact.Load().err }

// Run works until ctx ends. Then it calls endCalls, which must wait for all that
// may still write, and ends the Consul session.
func (f *Fleet) Run(ctx context.Context, endCalls func()) {
	var workers sync.WaitGroup
	workers.Go(func() { f.session.run(ctx) })
	workers.Go(func() { f.watchRecords(ctx) })
	workers.Go(func() { f.tendUnattended(ctx) })
	workers.Go(func() { f.probe(ctx) })
	<-ctx.Done()
	endCalls()
	workers.Wait()
	f.session.end(ctx)
}

// auditPeriod leaves a quarter of the interval for reading and repairing.
func (f *Fleet) auditPeriod() time.Duration { return f.AuditInterval * 3 / 4 }

// probe asks once, for all clusters, whether the catalog has changed.
func (f *Fleet) probe(ctx context.Context) {
	for backoff.Sleep(ctx, f.auditPeriod()) {
		if len(f.Streams()) == 0 {
			continue
		}
		at := time.Now()
		stamp, err := f.Env.Consul.Probe(ctx)
		if err != nil {
			f.Env.Metrics.CountError(err)
			continue
		}
		for _, s := range f.Streams() {
			s.Events.Audit(cluster.Probe{Stamp: stamp, At: at})
		}
	}
}

func cleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
}

// listingPause keeps a storm of reconnections from causing a listing each.
const listingPause = 100 * time.Millisecond

// Read returns a cluster's entry from Consul. It is empty if the cluster has no record.
func (f *Fleet) Read(ctx context.Context, clusterID string) (record.Entry, error) {
	return record.Read(ctx, f.Env.Consul, clusterID)
}

// Listing returns the latest listing of all clusters. It may be out of date, which
// is harmless: whatever is decided from it is guarded by the record's index.
func (f *Fleet) Listing() []record.Entry { return *f.listing.Load() }

// listed is Read from the latest listing.
func (f *Fleet) listed(clusterID string) record.Entry {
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
		entries, next, err := record.List(ctx, f.Env.Consul, index, f.auditPeriod())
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
			entry := f.listed(s.Cluster)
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
	_, active := f.holders.Load(entry.Holder)
	return entry.Session != "" && entry.Session == f.session.id() && !active
}

// Connected reports whether any writer has a stream for the cluster.
func (f *Fleet) Connected(entry record.Entry) bool { return entry.Connected() && !f.abandoned(entry) }

// elsewhere reports whether another writer has the cluster's stream.
func (f *Fleet) elsewhere(entry record.Entry) bool {
	return entry.Connected() && entry.Session != f.session.id() && entry.Writer != f.Address
}

// Redirect fails if another writer has a cluster's stream. Unless fresh is set,
// it asks Consul only if the listing says so.
func (f *Fleet) Redirect(ctx context.Context, clusterID string, fresh bool) error {
	if clusterID == "" || !fresh && !f.elsewhere(f.listed(clusterID)) {
		return nil
	}
	entry, err := f.Read(ctx, clusterID)
	if err == nil && f.elsewhere(entry) {
		return redirect(entry)
	}
	return err
}

func redirect(entry record.Entry) error {
	plain := status.Newf(codes.FailedPrecondition, "the stream of cluster %q is on writer %q; ask that one", entry.Cluster, entry.Writer)
	detailed, _ := plain.WithDetails(&rollcallv1.Redirect{Writer: entry.Writer}) // Text from JSON always encodes.
	return detailed.Err()
}

func NoRecord(clusterID string) error {
	return status.Errorf(codes.NotFound, "cluster %q has no record in Consul; rollcall status lists those that have", clusterID)
}
