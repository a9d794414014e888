package cluster

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// planner asks for a cluster's plan and meets its needs. Streams, jobs and dry
// runs all decide through it, and differ only in where the writes go.
type planner struct {
	plan.Input
	log    *slog.Logger
	target target
	// read fills Input.Stored afresh.
	read func(context.Context, *plan.Input) error
	// setTimes, unless nil, brings Input.Renewed, Watched and Doubted up to date.
	setTimes func(*plan.Input)
}

// target takes the writes that a plan needs before it has changes: a store.Store, or a dry run.
type target interface {
	Record() record.Record
	SetRecord(context.Context, record.Record, ...consul.Op) error
	Open(ctx context.Context, node string) ([]catalog.Difference, error)
}

// decide returns a plan that needs nothing, or else one that needs the cluster's expiry.
func (p *planner) decide(ctx context.Context) (plan.Plan, error) {
	for {
		if p.setTimes != nil {
			p.setTimes(&p.Input)
		}
		p.Now, p.Record = time.Now(), p.target.Record()
		next, err := plan.Decide(p.Input)
		if err == nil {
			err = p.meet(ctx, next)
		}
		if err != nil || next.Need == plan.NeedNothing || next.Need == plan.NeedExpiry {
			return next, err
		}
	}
}

// meet takes a plan's state, and does what the plan needs. A state that goes with
// a new record is taken only once that is stored.
func (p *planner) meet(ctx context.Context, next plan.Plan) error {
	if next.Need == plan.NeedRecord {
		if err := p.target.SetRecord(ctx, next.Record); err != nil {
			return err
		}
		p.logRecord(next)
	}
	p.State = next.State
	switch next.Need {
	case plan.NeedRead:
		return p.trust(ctx)
	case plan.NeedNodes:
		_, differences, err := p.open(ctx, next.Nodes)
		p.found(differences)
		return err
	}
	return nil
}

// trust reads the nodes, unless what is known of them can be trusted.
func (p *planner) trust(ctx context.Context) error {
	if p.Trusted {
		return nil
	}
	err := p.read(ctx, &p.Input)
	p.Trusted = err == nil
	return err
}

// open opens nodes in order until one fails. It counts those before, and returns the outside edits that it found.
func (p *planner) open(ctx context.Context, nodes []string) (opened int, found []catalog.Difference, err error) {
	for i, node := range nodes {
		differences, err := p.target.Open(ctx, node)
		found = append(found, differences...)
		if err != nil {
			return i, found, err
		}
	}
	return len(nodes), found, nil
}

func (p *planner) found(differences []catalog.Difference) {
	if len(differences) == 0 {
		return
	}
	p.Found(differences, time.Now())
	first := cmp.Or(differences[0].Before, differences[0].After)
	p.log.Info("found instances that something else has changed", "count", len(differences), "such_as", first.Node+"/"+first.ID)
	if lost := p.Stored.Disowned(differences); len(lost) > 0 {
		p.log.Warn("instances have lost the cluster's mark, so they stay in Consul whatever becomes of their pods; deregister them unless that is intended",
			"count", len(lost), "such_as", lost[:min(len(lost), 10)])
	}
}

// logRecord says what a new record means.
func (p *planner) logRecord(next plan.Plan) {
	after := p.Input
	after.State, after.Record = next.State, next.Record
	switch policy := after.Record.Lease; {
	case after.Record.Stale() && !p.Record.Stale():
		p.log.Warn("cluster is stale: its watcher has not renewed the lease",
			"ttl", policy.TTL, "on_stale", policy.OnStale, "expire_after", policy.ExpireAfter)
	case p.Record.Stale() && !after.Record.Stale():
		p.log.Info("cluster is live again")
	case after.BeganHold():
		held, instances := after.Held()
		p.log.Warn("holding a mass removal; check the watcher's selection and naming flags, and if it is intended, run rollcall reap",
			"services", len(held), "instances", instances, "for", p.ReapHold)
	case p.Record.Holding() && !after.Record.HeldSince.Equal(p.Record.HeldSince):
		p.log.Info("the hold has ended", "services_to_remove", len(after.Reaped()))
	}
	if adopted := after.Record.Adopted; adopted != p.Record.Adopted && adopted.Index != 0 {
		p.log.Info("adopted the instances of consul-k8s", "node", adopted.Node, "leftovers", len(after.Leftovers()))
	}
}

// dry returns a copy of the planner that writes and logs nothing.
func (p planner) dry(rec record.Record) *planner {
	p.target, p.log, p.Whole = &dryRun{rec, p.Stored}, slog.New(slog.DiscardHandler), true
	return &p
}

type dryRun struct {
	record    record.Record
	inventory *catalog.Inventory
}

func (d *dryRun) Record() record.Record { return d.record }

func (d *dryRun) SetRecord(_ context.Context, next record.Record, _ ...consul.Op) error {
	d.record = next
	return nil
}

func (d *dryRun) Open(_ context.Context, node string) ([]catalog.Difference, error) {
	d.record, d.inventory.Node(node).Exists = d.record.With(node), true
	return nil, nil
}
