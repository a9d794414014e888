package store

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/contain"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// ReadsAtOnce is how many reads one cluster makes while it waits for them.
const ReadsAtOnce = 3

// Reader fills a cluster's inventory from Consul. It never writes.
type Reader struct {
	Cluster   string
	Inventory *catalog.Inventory
	Log       *slog.Logger

	env          *Env
	adoption     record.Adoption
	lastProgress atomic.Pointer[time.Time]
}

// NewReader returns a reader that knows no node yet. On the node that adoption
// names, it also keeps the unmarked instances with that tag.
func NewReader(env *Env, cluster string, adoption record.Adoption) *Reader {
	return &Reader{Cluster: cluster, Inventory: catalog.NewInventory(), Log: env.Log.With("cluster", cluster), env: env, adoption: adoption}
}

// LastProgress returns when a node was last read or a batch committed, or zero.
// It may be called from any goroutine.
func (r *Reader) LastProgress() time.Time { return *cmp.Or(r.lastProgress.Load(), &time.Time{}) }

// Read brings nodes up to date, and forgets those that it cannot read. It returns the
// outside edits that it found, also after an error.
func (r *Reader) Read(ctx context.Context, nodes ...string) (found []catalog.Difference, err error) {
	var (
		mu    sync.Mutex
		group errgroup.Group
	)
	group.SetLimit(ReadsAtOnce)
	for _, node := range nodes {
		mu.Lock()
		read := r.Inventory.BeginRead(node)
		mu.Unlock()
		contain.Go(&group, func() error {
			reading, err := r.Fetch(ctx, read.Name, time.Now())
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				r.Inventory.Forget(read.Name)
				return err
			}
			found = append(found, r.Merge(read, *reading)...)
			return nil
		})
	}
	err = group.Wait()
	return found, err
}

// Merge takes in what Fetch returned, and returns the outside edits that it shows.
func (r *Reader) Merge(read *catalog.Read, reading catalog.Reading) []catalog.Difference {
	known := r.Inventory.Node(read.Name) != nil
	found := r.Inventory.Merge(read, reading)
	if known && len(found) > 0 {
		r.env.edited.Store(true)
	}
	return found
}

// ReadWhole is Read for a caller that needs every field of the instances. It returns them by node.
func (r *Reader) ReadWhole(ctx context.Context, nodes []string) (map[string]*consul.Contents, error) {
	all := map[string]*consul.Contents{}
	for _, node := range nodes {
		read := r.Inventory.BeginRead(node)
		r.env.Metrics.NodeReads.Inc()
		contents, err := r.env.Consul.ReadNode(ctx, read.Name, "")
		if err != nil {
			r.env.Metrics.CountError(err)
			return nil, err
		}
		r.Inventory.Merge(read, catalog.Sort(r.Cluster, "", read.Name, contents))
		all[read.Name] = contents
	}
	return all, nil
}

// ReadAll reads all of a cluster's nodes afresh. It looks past those that the
// record lists, so that a lost record orphans nothing.
func (r *Reader) ReadAll(ctx context.Context, rec record.Record, layout plan.Layout) error {
	for _, node := range r.Inventory.Nodes() {
		if !rec.Lists(node.Name) {
			r.Inventory.Forget(node.Name)
		}
	}
	if _, err := r.Read(ctx, rec.Nodes...); err != nil {
		return err
	}
	for n := 1; n <= layout.Len(); n++ {
		name := layout.Node(n)
		if rec.Lists(name) {
			continue
		}
		if _, err := r.Read(ctx, name); err != nil {
			return err
		}
		if node := r.Inventory.Node(name); n > 1 && len(node.Own) == 0 {
			r.Inventory.Forget(name)
			if !node.Exists {
				break
			}
		}
	}
	return nil
}

// Fetch returns what a node held at some moment after the given one. It leaves the
// merging to the caller, so it may run on any goroutine.
func (r *Reader) Fetch(ctx context.Context, node string, after time.Time) (*catalog.Reading, error) {
	listing, err := r.list(ctx, node, after)
	if err != nil {
		return nil, err
	}
	syncTag := ""
	if strings.EqualFold(node, r.adoption.Node) {
		syncTag = r.adoption.Tag
	}
	return new(listing.For(r.Cluster, syncTag)), nil
}

func (r *Reader) list(ctx context.Context, node string, after time.Time) (*catalog.Listing, error) {
	listing, err := r.env.listings.get(ctx, node, after, func(ctx context.Context, node string) (*catalog.Listing, error) {
		r.env.Metrics.NodeReads.Inc()
		return catalog.List(ctx, r.env.Consul, node)
	})
	r.env.Metrics.CountError(err)
	if err == nil {
		r.lastProgress.Store(new(time.Now()))
	}
	return listing, err
}

// Confirm reports whether a survey shows that a node still has a version. Only a sweep
// looks at its checks. It may run on any goroutine.
func (r *Reader) Confirm(ctx context.Context, s *Survey, node string, known consul.Version, sweep bool) (same bool, err error) {
	if known.Index == 0 || sweep && known.Checks == 0 {
		return false, nil
	}
	now := known
	now.Index, err = s.indexes.get(ctx, node, time.Time{}, r.env.Consul.NodeIndex)
	if sweep && now == known {
		now.Checks, err = s.hashes.get(ctx, node, time.Time{}, r.env.Consul.ChecksHash)
	}
	r.env.Metrics.CountError(err)
	return err == nil && now == known, err
}
