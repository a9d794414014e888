package cluster

import (
	"context"
	"maps"
	"slices"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// Preview is what a snapshot would do.
type Preview struct {
	Changes    []plan.Change
	Leftovers  []*catalog.Stored
	Rejections []*rollcallv1.Rejection
	Warnings   []string
	Kept, Held int
}

// PreviewSnapshot plans as a loop would, and writes nothing.
func PreviewSnapshot(ctx context.Context, env *Env, rec record.Record, hello *rollcallv1.Hello, want map[string]*desired.Service) (*Preview, error) {
	layout := LayoutOf(hello)
	adoption, adopting := adoptionFor(hello, layout, rec.Adopted)
	v := newView(env, hello.GetClusterId(), adoption)
	if err := v.survey(ctx, rec, layout); err != nil {
		return nil, err
	}
	var first *consul.Contents
	if err := v.read(ctx, []string{layout.First}, func(_ string, contents *consul.Contents, _ []catalog.Difference) { first = contents }); err != nil {
		return nil, err
	}
	if first.HasAgent() {
		return nil, AgentNodeError(layout.First)
	}

	preview := &Preview{Leftovers: v.leftovers()}
	var matched map[string][]*catalog.Stored
	if adopting {
		v.beginAdoption()
		matched, preview.Leftovers = plan.Match(v.adoptable(), want)
	}
	present := presentServices(v.inv, matched)
	held := plan.Hold(present, want, nil, !rec.HeldSince.IsZero())
	planner := plan.Planner{Ready: catalog.Ready, Homes: layout.Homes(v.inv.Nodes())}
	problems := map[string][]desired.Problem{}
	for _, service := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(present, maps.Keys(want))))) {
		stored := append(v.inv.Of(service), matched[service]...)
		if _, isHeld := held[service]; isHeld {
			preview.Held += len(stored)
			continue
		}
		p := planner.Service(want[service], stored)
		preview.Changes = append(append(preview.Changes, p.Writes...), p.Removals...)
		preview.Kept += p.Kept
		if want[service] != nil {
			problems[service] = want[service].Problems
		}
	}
	v.foresee(layout, because(bySnapshot, preview.Changes))
	preview.Rejections = rejections(problems)

	hazards := hazards{view: v, want: want, node: layout.First, first: first, adopts: hello.GetAdoption() != nil, matched: matched}
	var err error
	preview.Warnings, err = hazards.warnings(ctx, len(held))
	return preview, err
}

// foresee gives additions the nodes that a loop would open for them.
func (v *view) foresee(layout plan.Layout, changes []plan.Change) {
	n, count := 0, 0
	for _, change := range changes {
		if change.Kind != plan.Add {
			continue
		}
		for n == 0 || layout.Full(n, count) {
			n, count = n+1, 0
			if node := v.inv.Node(layout.Node(n)); node != nil {
				count = len(node.Own)
			}
		}
		change.New.Node = layout.Node(n)
		count++
	}
}
