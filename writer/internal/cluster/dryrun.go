package cluster

import (
	"context"
	"log/slog"
	"math"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/machine"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
	"github.com/rollcall/rollcall/writer/internal/store"
)

var noLog = slog.New(slog.DiscardHandler)

// dry returns a copy of a driver that writes and logs nothing. The copy assumes that its inventory is complete.
func (d *driver) dry() *driver {
	m, stored := d.machine.Clone()
	if !d.trusted {
		m.Step(machine.Loaded{})
	}
	return &driver{machine: m, stored: stored, target: &dryRun{d.target.Record(), stored}, log: noLog, trusted: true, times: d.times}
}

// dryRun is a target in which every write succeeds, and changes only a private inventory.
type dryRun struct {
	record record.Record
	stored *catalog.Inventory
}

func (d *dryRun) Record() record.Record { return d.record }

func (d *dryRun) SetRecord(_ context.Context, next record.Record, _ ...consul.Op) error {
	d.record = next
	return nil
}

func (d *dryRun) Open(_ context.Context, node string) ([]catalog.Difference, error) {
	if d.stored.Node(node) == nil {
		d.stored.Merge(d.stored.BeginRead(node), (&catalog.Listing{}).For("", ""))
	}
	d.record, d.stored.Node(node).Exists = d.record.With(node), true
	return nil, nil
}

func (d *dryRun) CommitUntil(_ context.Context, changes []plan.Change, progress store.Progress, _ func() bool) ([]plan.Failure, error) {
	for _, change := range changes {
		if change.New == nil {
			d.stored.Delete(change.Old)
			continue
		}
		if change.Kind != plan.Health { // The instance is then newer than any in Consul.
			change.New.CreateIndex, change.New.ModifyIndex = math.MaxUint64, math.MaxUint64
		}
		d.stored.Put(change.New)
	}
	if len(changes) > 0 {
		progress(changes, 0)
	}
	return nil, nil
}

func (*dryRun) CommitWhole(context.Context, []plan.Change, store.Progress) (bool, []plan.Failure, error) {
	return false, nil, nil
}

func (*dryRun) Read(context.Context, ...string) ([]catalog.Difference, error) { return nil, nil }

// gather settles a dry run, and returns its changes by Service.
func (d *driver) gather(ctx context.Context) (all []plan.Change, err error) {
	err = d.settle(ctx, func(changes []plan.Change, _ int) { all = append(all, changes...) })
	plan.SortByService(all)
	return all, err
}
