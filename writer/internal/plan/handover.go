package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
)

// After a handover the old cluster's instances are outgoing. Those of a Service that the
// new cluster has too stay until that has a ready endpoint, for at most ReapHold.
// If their Consul name has moved to other Services, its heirs, they wait for one of those.

// tendHandover notes, before the new cluster's first write, which instances are outgoing.
// It has them planned again when their time is up, or their wait for an heir.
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
	if len(in.heirs) == 0 {
		return
	}
	touchedNames := map[string]bool{}
	for service := range in.touched {
		maps.Copy(touchedNames, in.want[service].Names())
	}
	for service, heirs := range in.heirs {
		mayBeRenamed := slices.ContainsFunc(heirs, func(heir string) bool { return in.touched[heir] })
		mayHaveNewHeir := len(touchedNames) > 0 && overlap(foldedNames(in.Stored.Of(service)), touchedNames)
		if mayBeRenamed || mayHaveNewHeir || !in.awaits(service, heirs) {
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

// reapEndsHandover reports whether a reap is about the outgoing instances. It is not if
// it is about a Service that the new cluster lacks or refuses: whoever confirms that has
// not asked to darken those that are only waiting for a ready endpoint.
func (in *Input) reapEndsHandover() bool {
	reaped := in.Reaped()
	for service := range reaped {
		if in.want[service] == nil {
			return false
		}
	}
	return in.overlapping() && len(in.held) == 0 && len(reaped)+len(in.outgoing) > 0
}

// fromOldCluster reports whether an instance dates from before a handover, and may still stay.
func (in *Input) fromOldCluster(stored *catalog.Stored) bool {
	return in.overlapping() && !stored.Unmarked && stored.ModifyIndex <= in.Record.Handover.Index
}

// divideOutgoing splits a Service's instances into those that are outgoing and the rest.
// One that the new cluster wants too is simply its own. But a NodePort's key is a node's
// name, which may now be another machine's: that one waits for a ready endpoint too.
func (in *Input) divideOutgoing(service string, stored []*catalog.Stored) (outgoing, rest []*catalog.Stored) {
	want := cmp.Or(in.want[service], &desired.Service{})
	if in.Refuses(service) || !in.Described() || !in.overlapping() {
		return nil, stored
	}
	anyReady, wanted := hasReady(want), map[catalog.Key]*catalog.Wanted{}
	for _, instance := range want.Wanted {
		wanted[instance.Key] = instance
	}
	for _, old := range stored {
		same := wanted[old.Key]
		isOwn := same != nil && (anyReady || hostPortOf(same) == hostPort{old.Address, old.Port})
		_, graced := in.graces[service][old.ID] // It would otherwise go at once, beside a ready endpoint.
		if in.fromOldCluster(old) && !isOwn && (!graced || !anyReady) {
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

// heirsOf returns the Services that have a Consul name of one Service's outgoing instances,
// unless that has one itself. One that may have any name does not put off a reap.
func (in *Input) heirsOf(p *Plan, s sizing) (heirs []string) {
	names := map[string]bool{}
	for _, old := range s.outgoing {
		names[catalog.Fold(old.Name)] = true
	}
	if s.want != nil && names[catalog.Fold(s.want.Shared.Name)] {
		return nil
	}
	if p.byName == nil {
		p.byName = in.servicesByName()
	}
	if p.Services[s.service] != byReap {
		names[anyName] = true
	}
	for name := range names {
		heirs = append(heirs, p.byName[name]...)
	}
	return heirs
}

// anyName stands for a Consul name of which nothing is known.
const anyName = ""

// servicesByName lists the wanted Services by folded Consul name. A refusal has no
// name, so that Service counts under those of its instances or, with none, under anyName.
func (in *Input) servicesByName() map[string][]string {
	byName := map[string][]string{}
	for service, want := range in.want {
		var names map[string]bool
		switch {
		case want.Refused():
			names = foldedNames(in.Stored.Of(service))
			if len(names) == 0 {
				names[anyName] = true
			}
		case want != nil:
			names = map[string]bool{catalog.Fold(want.Shared.Name): true}
		}
		for name := range names {
			byName[name] = append(byName[name], service)
		}
	}
	return byName
}

// awaits reports whether any of a Service's heirs is left, while none has a ready endpoint
// in Consul. It asks what is stored, since one Service's removals do not wait for another's writes.
// A drained instance replaces only what is drained too.
func (in *Input) awaits(service string, heirs []string) (waiting bool) {
	for _, heir := range heirs {
		isReady := readyAddresses(in.want[heir])
		replaces := func(s *catalog.Stored) bool {
			return isReady[hostPort{s.Address, s.Port}] && s.Check.WasReady() && (!s.Check.IsDrained() || in.drains.Cover(service, s.Name))
		}
		if slices.ContainsFunc(in.Stored.Of(heir), replaces) {
			return false
		}
		waiting = waiting || in.want[heir] != nil
	}
	return waiting
}

// planOutgoing has one Service's outgoing instances removed after its writes, unless they
// wait for a ready endpoint within the limit. Then it returns the writes to their checks.
func (in *Input) planOutgoing(p *Plan, s sizing) []Change {
	want, outgoing := s.want, s.outgoing
	if len(outgoing) == 0 {
		return nil
	}
	if p.outgoing == nil {
		p.outgoing, p.heirs = map[string]int{}, map[string][]string{}
	}
	if heirs := in.heirsOf(p, s); in.awaits(s.service, heirs) {
		p.heirs[s.service] = heirs
	}
	if p.heirs[s.service] != nil || want != nil && !hasReady(want) {
		p.outgoing[s.service] = len(outgoing)
		return because(p.Services[s.service], p.planner.Spare(outgoing, func(*catalog.Stored) readiness { return unknown }).Writes)
	}
	changes := make([]Change, len(outgoing))
	for i, old := range outgoing {
		changes[i] = removal(old)
	}
	Sort(changes)
	p.removals = append(p.removals, removals{want: want, changes: because(byHandover, changes), outgoing: true})
	return nil
}

// Unreplaced returns, in order, the Services whose outgoing instances wait for an endpoint
// to become ready, and not merely for a write.
func (s *State) Unreplaced() (services []string) {
	for _, service := range slices.Sorted(maps.Keys(s.outgoing)) {
		replaces := func(heir string) bool {
			want := s.want[heir]
			return want != nil && hasReady(want) && (!s.drains.Cover(heir, want.Shared.Name) || s.drains.Cover(service, want.Shared.Name))
		}
		if want := s.want[service]; want != nil && !hasReady(want) || !slices.ContainsFunc(s.heirs[service], replaces) {
			services = append(services, service)
		}
	}
	return services
}

// Outgoing counts the instances that stay from before a handover.
func (s *State) Outgoing() (count int) {
	for _, instances := range s.outgoing {
		count += instances
	}
	return count
}
