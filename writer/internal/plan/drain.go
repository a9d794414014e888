package plan

import (
	"maps"
	"slices"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// tendDrains has a new drain show at once. One that has ended goes on showing until
// a snapshot from after its end says which endpoints are ready.
func (in *Input) tendDrains() {
	if !slices.EqualFunc(in.drains, in.Record.Drains, record.Drain.Equal) {
		for _, old := range in.drains {
			if !slices.ContainsFunc(in.Record.Drains, old.Equal) {
				in.ended, in.endedAt = append(slices.Clip(in.ended), old), in.Now
			}
		}
		in.drains = in.Record.Drains
		in.markAll(byDrain)
	}
	if in.Undraining() && !in.snapshotAt.Before(in.endedAt) && !in.outdated() {
		in.ended = nil
		in.markAll(byUndrain)
	}
}

// Undraining reports whether the checks show a drain that has ended.
func (s *State) Undraining() bool { return len(s.ended) > 0 }

// ForgetDrains has the next plan show just the record's drains, with no wait for a
// snapshot. It is for the copy of an input that a dry run has.
func (in *Input) ForgetDrains() {
	in.drains, in.ended, in.dirty = nil, nil, maps.Clone(in.dirty)
	in.markAll(byUndrain)
}

// shownDrain is a drain, and the health that it gives.
type shownDrain struct {
	record.Drain
	health catalog.Health
}

func (s *State) shownDrains() (shown []shownDrain) {
	for _, d := range slices.Concat(s.drains, s.ended) {
		shown = append(shown, shownDrain{d, catalog.Drained(d.By, d.Since, d.Reason)})
	}
	return shown
}

// under returns the planner for a Service's instances of a Consul name. Of several
// drains the first counts, so that a later one rewrites no check.
func (p Planner) under(service, consulName string) Planner {
	for _, d := range p.drains {
		if d.Covers(service, consulName) {
			p.drained = d.health
			break
		}
	}
	return p
}

// drainReason returns the reason of a change that only begins or ends a check's drain, or else 0.
func (c Change) drainReason() Reason {
	switch {
	case c.Kind != Health || !c.Old.Check.WasReady() || !c.New.Check.WasReady():
		return 0
	case c.New.Check.IsDrained():
		return byDrain
	case c.Old.Check.IsDrained():
		return byUndrain
	}
	return 0
}

// ByDrain reports whether a change begins or ends a check's drain.
func (c Change) ByDrain() bool { return c.Reason == byDrain || c.Reason == byUndrain }

// NamesTaken returns the folded Consul names that lose an instance when a cluster's
// drains go from before to after, and for each whether any such instance is in service.
// One with a warning is, since most consumers go on using it.
func NamesTaken(own *catalog.Inventory, before, after record.Drains) (inService map[string]bool) {
	inService = map[string]bool{}
	for service := range own.Services() {
		for _, stored := range own.Of(service) {
			if name := catalog.Fold(stored.Name); after.Cover(service, name) && !before.Cover(service, name) {
				inService[name] = inService[name] || stored.Check.Status != catalog.NotReady.Status
			}
		}
	}
	return inService
}

// Serves reports whether any instance of a Consul name can be relied on to pass. One
// whose cluster has a drain may only be waiting for its turn, one whose cluster is stale or
// whose Service is refused may be long dead, and one that is held is about to go.
func Serves(members []consul.Member, clusters map[string]record.Entry) bool {
	return slices.ContainsFunc(members, func(m consul.Member) bool {
		owner, service := clusters[m.Service.Meta[catalog.MetaCluster]], m.Service.Meta[catalog.MetaService]
		if owner.Err != nil || owner.Stale() || owner.Drains.Cover(service, m.Service.Name) ||
			recordsHold(owner.Record, service, m.Service.Name) || recordsRefusal(owner.Record, service) {
			return false
		}
		return !slices.ContainsFunc(m.Checks, func(check struct{ Status string }) bool { return check.Status != catalog.Ready.Status })
	})
}

// StillServing counts the instances that a drain covers, and whose check is not critical.
func StillServing(own *catalog.Inventory, drains record.Drains) (count int) {
	for service := range own.Services() {
		for _, stored := range own.Of(service) {
			if stored.Check.Status != catalog.NotReady.Status && drains.Cover(service, stored.Name) {
				count++
			}
		}
	}
	return count
}

// StillDrained counts the instances of a Service, or for "" of all, whose check shows
// a drain although none covers it any more.
func StillDrained(own *catalog.Inventory, drains record.Drains, only string) (count int) {
	for service := range own.Services() {
		for _, stored := range own.Of(service) {
			if (only == "" || only == service) && stored.Check.IsDrained() && !drains.Cover(service, stored.Name) {
				count++
			}
		}
	}
	return count
}
