package plan

import (
	"slices"
	"time"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
)

// After a handover the old cluster's instances are outgoing. Those of a Service that the
// new cluster has too stay until that has a ready endpoint, for at most ReapHold.

// tendHandover notes, before the new cluster's first write, which instances are outgoing.
// It has them planned again when their time is up.
func (in *Input) tendHandover() {
	if handover := &in.Record.Handover; handover.From != "" && handover.Index == 0 {
		handover.Index = 1
		for service := range in.Stored.Services() {
			for _, stored := range in.Stored.Of(service) {
				handover.Index = max(handover.Index, stored.ModifyIndex)
			}
		}
	}
	if len(in.outgoing) > 0 && !in.overlapping() {
		for service := range in.outgoing {
			in.mark(service, byHandover)
		}
	}
}

// overlapping goes on past its time while the view is in doubt: nothing is removed then.
func (in *Input) overlapping() bool {
	since := in.Record.Handover.Since
	return !since.IsZero() && (in.Now.Before(since.Add(in.ReapHold)) || in.outdated())
}

// handoverDeadline returns when the outgoing instances' time is up, or zero.
func (in *Input) handoverDeadline(p Plan) time.Time {
	deadline := in.Record.Handover.Since.Add(in.ReapHold)
	if len(in.outgoing)+len(p.outgoing) == 0 || !in.Now.Before(deadline) {
		return time.Time{}
	}
	return deadline
}

// fromOldCluster reports whether an instance dates from before a handover, and may still stay.
func (in *Input) fromOldCluster(stored *catalog.Stored) bool {
	return in.overlapping() && !stored.Unmarked && stored.ModifyIndex <= in.Record.Handover.Index
}

// divideOutgoing splits a Service's instances into those that are outgoing and the rest.
// One that the new cluster wants too is simply its own. But a NodePort's key is a node's
// name, which may now be another machine's: that one waits for a ready endpoint too.
func (in *Input) divideOutgoing(service string, stored []*catalog.Stored) (outgoing, rest []*catalog.Stored) {
	want := in.want[service]
	if want == nil || want.Shared == nil || !in.overlapping() {
		return nil, stored
	}
	anyReady, wanted := hasReady(want), map[catalog.Key]*catalog.Wanted{}
	for _, instance := range want.Wanted {
		wanted[instance.Key] = instance
	}
	for _, old := range stored {
		same := wanted[old.Key]
		isOwn := same != nil && (anyReady || hostPortOf(same) == hostPort{old.Address, old.Port})
		if in.fromOldCluster(old) && !isOwn {
			outgoing = append(outgoing, old)
		} else {
			rest = append(rest, old)
		}
	}
	return outgoing, rest
}

func hasReady(want *desired.Service) bool {
	return slices.ContainsFunc(want.Wanted, func(instance *catalog.Wanted) bool { return instance.Endpoint.GetReady() })
}

// besideOutgoing returns what is wanted of a Service, less what would overwrite an outgoing instance.
func besideOutgoing(want *desired.Service, outgoing []*catalog.Stored) *desired.Service {
	if want == nil || len(outgoing) == 0 {
		return want
	}
	taken := map[catalog.Key]bool{}
	for _, old := range outgoing {
		taken[old.Key] = true
	}
	rest := *want
	rest.Wanted = slices.DeleteFunc(slices.Clone(want.Wanted), func(instance *catalog.Wanted) bool { return taken[instance.Key] })
	return &rest
}

// planOutgoing has one Service's outgoing instances removed after its writes, if it has
// a ready endpoint within the limit. Otherwise they stay, and it returns the writes to their checks.
func (p *Plan) planOutgoing(s sizing) []Change {
	want, outgoing, reason := s.want, s.outgoing, p.Services[s.service]
	if len(outgoing) == 0 {
		return nil
	}
	if p.outgoing == nil {
		p.outgoing = map[string]int{}
	}
	if !hasReady(want) {
		p.outgoing[want.Shared.Service] = len(outgoing)
		return because(reason, p.planner.Spare(outgoing, func(*catalog.Stored) readiness { return unknown }).Writes)
	}
	changes := make([]Change, len(outgoing))
	for i, old := range outgoing {
		changes[i] = removal(old)
	}
	Sort(changes)
	p.removals = append(p.removals, removals{want: want, changes: because(byHandover, changes), outgoing: true})
	return nil
}

// Outgoing counts the instances that stay from before a handover.
func (s *State) Outgoing() (count int) {
	for _, instances := range s.outgoing {
		count += instances
	}
	return count
}
