package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// Plan is what to do next. One with a Need has no changes. Otherwise the caller tells
// State.Begin, opens Nodes, commits Writes and then Removals, and tells State.Committed.
type Plan struct {
	Need   Need
	Record record.Record
	// State replaces the input's.
	State State
	// Deadline is when to decide again if there is no news. Zero is never.
	Deadline time.Time

	// Services are those that were planned, each with the reason.
	Services map[string]Reason
	// Nodes must be opened in order: for NeedNodes, or for the additions in Writes.
	Nodes  []string
	Writes Stage
	// Kept counts the instances that are already right. Held ones are not among them.
	Kept int
	// Partial is set if bulk work is left out. The caller plans that next, before it takes in any news.
	Partial bool
	// PauseAfter, unless 0, is how many changes must be committed before the caller may
	// stop for news, and tell State.Paused in place of State.Committed.
	PauseAfter int

	removals  []removals
	overLimit map[string]int
	outgoing  map[string]int
	heirs     map[string][]string
	planner   Planner
	retries   retries
	now       time.Time
	// byName holds the wanted Services by folded Consul name, once a handover has needed that.
	byName map[string][]string
	// wholeSize is the size of the plan from which a Partial one was taken.
	wholeSize int
}

// removals are those of one Service, with what it wants in their place.
type removals struct {
	want    *desired.Service
	changes []Change
	// outgoing is set if they are from before a handover. Unlike departed endpoints,
	// those may still be serving.
	outgoing bool
}

// changes plans the given Services.
func (in *Input) changes(services map[string]Reason, failed retries) Plan {
	p := Plan{State: in.State, Services: services, retries: failed, now: in.Now}
	if len(services) == 0 {
		return p
	}
	p.planner = Planner{OnStale: in.onStale, Homes: in.Layout.Homes(in.Stored.Nodes()), drains: in.shownDrains()}
	var writes []Change
	sizings := make([]sizing, 0, len(services))
	for _, service := range slices.Sorted(maps.Keys(services)) {
		held, stored := in.divideHeld(service, in.storedOf(service))
		if len(held) > 0 {
			writes = append(writes, because(services[service], p.planner.Spare(held, in.heldReadiness(service, held)).Writes)...)
		}
		outgoing, stored := in.divideOutgoing(service, stored)
		want := besideOutgoing(in.withGrace(service, stored), outgoing)
		if !in.Described() {
			want = &desired.Service{} // as if refused: the instances stay
		}
		sizings = append(sizings, sizingOf(service, want, stored, outgoing))
	}
	p.overLimit = in.applyLimit(sizings)
	for _, s := range sizings {
		writes = append(writes, in.planOutgoing(&p, s)...)
		one := p.planner.Service(s.want, s.stored)
		writes = append(writes, because(services[s.service], one.Writes)...)
		if len(one.Removals) > 0 {
			p.removals = append(p.removals, removals{want: s.want, changes: because(services[s.service], one.Removals)})
		}
		p.Kept += one.Kept
	}
	p.Writes = failed.divide(writes, nil, in.Now)
	p.Nodes = in.place(p.Writes.Fresh, p.Writes.Retried)
	return p
}

// storedOf returns a Service's own instances, and those that it is about to adopt.
func (in *Input) storedOf(service string) []*catalog.Stored {
	return append(in.Stored.Of(service), in.Matched[service]...)
}

// storedServices returns the Services for which storedOf has anything, in order.
func (in *Input) storedServices() []string {
	services := slices.AppendSeq(slices.Collect(in.Stored.Services()), maps.Keys(in.Matched))
	slices.Sort(services)
	return slices.Compact(services)
}

func foldedNames(instances []*catalog.Stored) map[string]bool {
	names := map[string]bool{}
	for _, stored := range instances {
		names[catalog.Fold(stored.Name)] = true
	}
	return names
}

func (p *Plan) alsoRemove(instances []*catalog.Stored, reason Reason) {
	for _, stored := range instances {
		p.removals = append(p.removals, removals{changes: []Change{{Kind: Remove, Reason: reason, Old: stored}}})
	}
}

// Removals returns what follows the writes, given those of them that failed. No
// instance goes before its Service's additions are in Consul.
func (p Plan) Removals(failures []Failure) Stage {
	lacksAdditions, lacksWrites, outdated := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, change := range p.Writes.Waiting {
		lacksWrites[change.Subject().Service] = true
		if change.Kind == Add {
			lacksAdditions[change.New.Service] = true
		}
	}
	for _, failure := range failures {
		service := failure.Subject().Service
		lacksWrites[service] = true
		lacksAdditions[service] = lacksAdditions[service] || failure.Kind == Add
		outdated[service] = outdated[service] || p.retries.after(failure, p.now).firstConflict()
	}
	var changes []Change
	for _, r := range p.removals {
		switch service := r.changes[0].Old.Service; {
		case outdated[service]: // It is planned again at once.
		case r.outgoing && lacksWrites[service]: // It is planned again with its retry.
		case lacksAdditions[service]:
			changes = append(changes, because(p.Services[service], p.planner.Postpone(r.want, r.changes))...)
		default:
			changes = append(changes, r.changes...)
		}
	}
	return p.retries.divide(changes, failures, p.now)
}

// Changes returns what the plan does if nothing fails or has failed, by Service.
// Only a plan without additions may be committed in this order.
func (p Plan) Changes() []Change {
	changes := slices.Concat(p.Writes.Fresh, p.Removals(nil).Fresh)
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Compare(a.Subject().Service, b.Subject().Service) })
	return changes
}
