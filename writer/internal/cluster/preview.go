package cluster

import (
	"cmp"
	"context"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/adopt"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/contain"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/keep"
	"github.com/rollcall/rollcall/writer/internal/machine"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
	"github.com/rollcall/rollcall/writer/internal/store"
)

// Preview is what a snapshot would do.
type Preview struct {
	// Want is what the snapshot calls for.
	Want desired.Cluster
	// Before is what the cluster has now.
	Before     *catalog.Inventory
	Changes    []plan.Change
	Kept       keep.Rows
	Rejections []*rollcallv1.Rejection
	// PortChanges are the cause of some rejections.
	PortChanges map[string]adopt.PortChange
	// Warnings, and the Commands and Flags that cure them, are for the caller to add.
	Warnings, Commands []string
	Flags              map[string]string
}

// PreviewSnapshot does what a new stream's loop would, and writes nothing. rec is
// the record that the stream's hello would store. The nodes are read while receive waits for the snapshot.
func PreviewSnapshot(ctx context.Context, env *Env, rec record.Record, hello *rollcallv1.Hello, limits desired.Limits, receive func() (desired.Update, error)) (*Preview, error) {
	config, adoption := configOf(env, hello, limits), adoptionOf(hello, rec)
	reader := store.NewReader(env.Env, hello.GetClusterId(), adoption.Scope)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var reading errgroup.Group
	contain.Go(&reading, func() error { return reader.ReadAll(ctx, rec, config.Layout) })
	snapshot, err := receive()
	if err != nil {
		cancel()
	}
	if err := cmp.Or(err, reading.Wait()); err != nil {
		return nil, err
	}
	stored, problems := reader.Inventory.Clone(), map[string][]desired.Problem{}
	m := machine.New(config, rec, adoption, stored)
	d := &driver{
		machine: m, stored: stored, target: &dryRun{rec, stored}, log: noLog, trusted: true,
		times: func(tick *machine.Tick) { tick.Renewed = time.Now() },
		done:  func(service string) { problems[service] = m.Problems(service) },
	}
	m.Step(machine.Received(snapshot))
	changes, err := d.gather(ctx)
	return &Preview{Want: snapshot.Services, Before: reader.Inventory, Changes: changes, Kept: m.Status().Kept, Rejections: rejections(problems), PortChanges: m.PortChanges()}, err
}

// Unchanged counts the instances that would not be written, and that a reap would not remove.
// Besides the marked ones, these are the instances of consul-k8s that a refused Service keeps.
func (p *Preview) Unchanged() int {
	unchanged := map[catalog.Ref]bool{}
	for stored := range p.Before.All() {
		unchanged[stored.Ref()] = true
	}
	for entry := range p.Kept.All() {
		unchanged[entry.Instance.Ref()] = !entry.Reapable()
	}
	for _, change := range p.Changes {
		unchanged[change.Subject().Ref()] = false
	}
	maps.DeleteFunc(unchanged, func(_ catalog.Ref, is bool) bool { return !is })
	return len(unchanged)
}
