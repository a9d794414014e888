package plan

import (
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall/writer/internal/desired"
)

// holdFloor is how many Services a snapshot may always remove.
const holdFloor = 10

// Hold returns the Services whose removal by a snapshot must wait, or nil.
//
// present lists the Services that have instances. One is removed if the snapshot
// leaves it none, unless a delta did so explicitly. A hold that has
// begun goes on whatever the share, or the snapshot's own additions would end it.
func Hold(present []string, want map[string]*desired.Service, explicit map[string]bool, holding bool) map[string]bool {
	removed := map[string]bool{}
	for _, name := range present {
		if want[name].Emptied() && !explicit[name] {
			removed[name] = true
		}
	}
	if len(removed) > holdFloor && (holding || 2*len(removed) > len(present)) {
		return removed
	}
	return nil
}

// tendHold begins a hold at a snapshot, and ends one that is empty or whose time has come.
func (in *Input) tendHold() {
	holding := in.Record.Holding()
	if in.newSnapshot {
		present := slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(in.Stored.Services()), maps.Keys(in.Matched))))
		in.held, in.newSnapshot = Hold(slices.Compact(present), in.want, in.emptied, holding), false
	}
	switch deadline := in.holdDeadline(); {
	case len(in.held) > 0 && !holding:
		in.Record.HeldSince = in.Now
	case len(in.held) == 0 && holding, !deadline.IsZero() && !in.Now.Before(deadline):
		in.endHold()
	}
}

// holdDeadline is zero if there is no hold. It is also zero while the cluster is
// stale, because the end of a hold needs a current view of the cluster.
func (in *Input) holdDeadline() time.Time {
	if len(in.held) == 0 || !in.Record.Holding() || in.Record.Stale() {
		return time.Time{}
	}
	return in.Record.HeldSince.Add(in.ReapHold)
}

func (in *Input) endHold() {
	for service := range in.held {
		in.mark(service, byReap)
	}
	in.held, in.Record.HeldSince = nil, time.Time{}
}

// Reaped returns the Services whose hold has ended, and whose removal is still to be committed.
func (s *State) Reaped() map[string]Reason {
	reaped := maps.Clone(s.dirty)
	maps.DeleteFunc(reaped, func(service string, reason Reason) bool { return reason != byReap || !s.want[service].Emptied() })
	return reaped
}

// Held returns the Services whose removal is held, in no order, and counts their instances.
func (in *Input) Held() (services []string, instances int) {
	for service := range in.held {
		services = append(services, service)
		instances += in.Stored.Count(service) + len(in.Matched[service])
	}
	return services, instances
}
