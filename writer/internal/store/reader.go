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

// Read brings nodes up to date. each, unless nil, hears of one node at a time,
// also if another then fails.
func (r *Reader) Read(ctx context.Context, nodes []string, each func(node string, contents *consul.Contents, edits []catalog.Difference)) error {
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(ReadsAtOnce)
	for _, node := range nodes {
		mu.Lock()
		read := r.Inventory.BeginRead(node)
		mu.Unlock()
		contain.Go(group, func() error {
			contents, reading, err := r.fetch(ctx, read.Name, consul.Sum{})
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			differences := r.Inventory.Merge(read, *reading)
			if each != nil {
				each(read.Name, contents, differences)
			}
			return nil
		})
	}
	return group.Wait()
}

// ReadAll reads all of a cluster's nodes afresh. It looks past those that the
// record lists, so that a lost record orphans nothing.
func (r *Reader) ReadAll(ctx context.Context, rec record.Record, layout plan.Layout) error {
	for _, node := range r.Inventory.Nodes() {
		if !rec.Lists(node.Name) {
			r.Inventory.Forget(node.Name)
		}
	}
	if err := r.Read(ctx, rec.Nodes, nil); err != nil {
		return err
	}
	for n := 1; n <= layout.Len(); n++ {
		name := layout.Node(n)
		if rec.Lists(name) {
			continue
		}
		if err := r.Read(ctx, []string{name}, nil); err != nil {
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

// Fetch makes a read that the inventory has begun, and leaves the merging to the
// caller, so it may run on any goroutine. It returns nil if the node is as it is known.
func (r *Reader) Fetch(ctx context.Context, read *catalog.Read) (*catalog.Reading, error) {
	_, reading, err := r.fetch(ctx, read.Name, read.Known)
	return reading, err
}

// fetch returns nothing if the node's contents have the known sum.
func (r *Reader) fetch(ctx context.Context, node string, known consul.Sum) (*consul.Contents, *catalog.Reading, error) {
	r.env.Metrics.NodeReads.Inc()
	contents, err := r.env.Consul.ReadNode(ctx, node, "", known)
	if contents == nil {
		r.env.Metrics.CountError(err)
		return nil, nil, err
	}
	r.lastProgress.Store(new(time.Now()))
	syncTag := ""
	if strings.EqualFold(node, r.adoption.Node) {
		syncTag = r.adoption.Tag
	}
	return contents, new(catalog.Sort(r.Cluster, syncTag, node, contents)), nil
}
