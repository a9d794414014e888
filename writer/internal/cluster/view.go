package cluster

import (
	"context"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// nodesAtOnce is how many nodes one cluster reads while it waits for them.
const nodesAtOnce = 3

// view is a cluster's inventory and the means to fill it. It never writes.
type view struct {
	env *Env
	id  string
	inv *catalog.Inventory
	// adoption says where to look for instances of consul-k8s. Only its Index may change.
	adoption record.Adoption
}

func newView(env *Env, id string, adoption record.Adoption) *view {
	return &view{env: env, id: id, inv: catalog.NewInventory(), adoption: adoption}
}

// fetch reads a node. Like fetchNews, and unlike the other methods, it may run on any goroutine.
func (v *view) fetch(ctx context.Context, node string) (*consul.Contents, catalog.Reading, error) {
	listing, err := v.list(ctx, node)
	if err != nil {
		return nil, catalog.Reading{}, err
	}
	return v.sort(node, listing)
}

// fetchNews reads a node, and returns nil if it is as the inventory has it.
func (v *view) fetchNews(ctx context.Context, read *catalog.Read) (*catalog.Reading, error) {
	listing, err := v.list(ctx, read.Node())
	if err != nil || read.Knows(listing.Sum) {
		return nil, err
	}
	_, reading, err := v.sort(read.Node(), listing)
	return &reading, err
}

func (v *view) list(ctx context.Context, node string) (*consul.Listing, error) {
	v.env.Metrics.NodeReads.Inc()
	listing, err := v.env.Consul.ListNode(ctx, node, "")
	v.env.Count(err)
	return listing, err
}

func (v *view) sort(node string, listing *consul.Listing) (*consul.Contents, catalog.Reading, error) {
	contents, err := listing.Decode()
	if v.env.Count(err); err != nil {
		return nil, catalog.Reading{}, err
	}
	syncTag := ""
	if strings.EqualFold(node, v.adoption.Node) {
		syncTag = v.adoption.Tag
	}
	reading := catalog.Sort(v.id, syncTag, node, contents)
	reading.Sum = listing.Sum
	return contents, reading, nil
}

// read brings nodes up to date. each, unless nil, hears of one node at a time,
// also if another then fails.
func (v *view) read(ctx context.Context, nodes []string, each func(node string, contents *consul.Contents, found []catalog.Difference)) error {
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(nodesAtOnce)
	for _, node := range nodes {
		group.Go(func() error {
			mu.Lock()
			read := v.inv.BeginRead(node)
			mu.Unlock()
			contents, reading, err := v.fetch(ctx, read.Node())
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			if found := v.inv.Merge(read, reading); each != nil {
				each(read.Node(), contents, found)
			}
			return nil
		})
	}
	return group.Wait()
}

// survey reads all of a cluster's nodes afresh. It looks past those that the
// record lists, so that a lost record orphans nothing.
func (v *view) survey(ctx context.Context, rec record.Record, layout plan.Layout) error {
	for _, node := range v.inv.Nodes() {
		if !rec.Lists(node.Name) {
			v.inv.Forget(node.Name)
		}
	}
	if err := v.read(ctx, rec.Nodes, nil); err != nil {
		return err
	}
	for n := 1; n <= layout.Len(); n++ {
		name := layout.Node(n)
		if rec.Lists(name) {
			continue
		}
		if err := v.read(ctx, []string{name}, nil); err != nil {
			return err
		}
		if node := v.inv.Node(name); n > 1 && len(node.Own) == 0 {
			if v.inv.Forget(name); !node.Exists {
				break
			}
		}
	}
	return nil
}

// adoptable returns the instances of consul-k8s that were there when adoption
// began, ordered by ID.
func (v *view) adoptable() []*catalog.Stored {
	node := v.inv.Node(v.adoption.Node)
	if node == nil {
		return nil
	}
	var found []*catalog.Stored
	for _, stored := range node.Adoptable {
		if stored.CreateIndex <= v.adoption.Index {
			found = append(found, stored)
		}
	}
	slices.SortFunc(found, func(a, b *catalog.Stored) int { return strings.Compare(a.ID, b.ID) })
	return found
}

// leftovers returns what a complete adoption has left and nobody has written
// since. An instance that another cluster has released may be as old as those.
func (v *view) leftovers() []*catalog.Stored {
	return slices.DeleteFunc(v.adoptable(), func(stored *catalog.Stored) bool { return stored.ModifyIndex > v.adoption.Index })
}

// beginAdoption fixes which instances adoption considers: those there now.
func (v *view) beginAdoption() {
	if node := v.inv.Node(v.adoption.Node); node != nil {
		for _, stored := range node.Adoptable {
			v.adoption.Index = max(v.adoption.Index, stored.ModifyIndex)
		}
	}
}

// Summary counts what a cluster has in Consul.
type Summary struct {
	Services, Instances int
	// Leftovers are named NODE/ID.
	Leftovers []string
}

func (v *view) leftoverNames() []string {
	var names []string
	for _, stored := range v.leftovers() {
		names = append(names, stored.Node+"/"+stored.ID)
	}
	return names
}

// Summarize reads a cluster's nodes.
func Summarize(ctx context.Context, env *Env, entry record.Entry) (Summary, error) {
	v := newView(env, entry.Cluster, entry.Adopted)
	if err := v.read(ctx, entry.Nodes, nil); err != nil {
		return Summary{}, err
	}
	summary := Summary{Leftovers: v.leftoverNames()}
	summary.Services, summary.Instances = v.inv.Size()
	return summary, nil
}
