package cluster

import (
	"context"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
	"github.com/rollcall/rollcall/writer/internal/store"
)

type Preview struct {
	Changes    []plan.Change
	Leftovers  []*catalog.Stored
	Rejections []*rollcallv1.Rejection
	Warnings   []string
	Kept, Held int
}

// PreviewSnapshot plans as a new stream's loop would, and writes nothing. rec is
// the record that the stream's hello would store.
func PreviewSnapshot(ctx context.Context, env *Env, rec record.Record, hello *rollcallv1.Hello, limits desired.Limits, snapshot desired.Update) (*Preview, error) {
	p := newSyncPlanner(env, hello, rec, limits)
	reader := store.NewReader(env.Env, p.Cluster, p.Scope)
	p.Stored = reader.Inventory
	p.setTimes = func(in *plan.Input) { in.Renewed = time.Now() }
	p.read = func(ctx context.Context, in *plan.Input) error {
		defer in.Reread()
		return reader.ReadAll(ctx, rec, in.Layout)
	}
	p.Receive(snapshot)
	p = p.dry(rec)
	planned, err := p.decide(ctx)
	if err != nil {
		return nil, err
	}
	p.Committed(planned, plan.Stage{}, nil, time.Now())
	problems := map[string][]desired.Problem{}
	for service := range planned.Services {
		problems[service] = p.Problems(service)
	}
	held, heldInstances := p.Held()
	preview := &Preview{Changes: planned.Changes(), Leftovers: p.Leftovers(), Rejections: rejections(problems), Kept: planned.Kept, Held: heldInstances + p.Outgoing()}

	first, err := env.Consul.ReadNode(ctx, p.Layout.First, "")
	if err != nil {
		return nil, err
	}
	check := firstSync{Input: &p.Input, want: snapshot.Services, first: first, adopts: hello.GetAdoption() != nil}
	preview.Warnings, err = check.warnings(ctx, env.Consul, len(held))
	return preview, err
}

// Summary counts what a cluster has in Consul.
type Summary struct {
	Services, Instances int
	// Held lists the Services whose removal is held, in no order.
	Held          []string
	HeldInstances int
	// InGrace counts the instances that stay although their address is blank.
	InGrace int
	// Outgoing counts the instances that stay from before a handover.
	Outgoing int
	// Leftovers are named NODE/ID.
	Leftovers []string
	// Advice is as plan.Input.Advice gives it.
	Advice string
}

// Summarize reads the nodes of a cluster that has no loop here, and so knows of no held Service.
func Summarize(ctx context.Context, env *Env, entry record.Entry) (*Summary, error) {
	reader := store.NewReader(env.Env, entry.Cluster, entry.Adopted)
	if _, err := reader.Read(ctx, entry.Nodes...); err != nil {
		return &Summary{}, err
	}
	return summaryOf(&plan.Input{State: plan.NewState(plan.Adoption{Scope: entry.Adopted}, record.Record{}), Stored: reader.Inventory}), nil
}

// summaryOf costs as much as the hold and the leftovers are large, and otherwise nothing.
func summaryOf(in *plan.Input) *Summary {
	summary := Summary{Advice: in.Advice()}
	summary.Services, summary.Instances = in.Stored.Size()
	summary.Held, summary.HeldInstances = in.Held()
	summary.InGrace, summary.Outgoing = in.InGrace(), in.Outgoing()
	if !in.Matching() {
		for _, stored := range in.Leftovers() {
			summary.Leftovers = append(summary.Leftovers, stored.Node+"/"+stored.ID)
		}
	}
	return &summary
}
