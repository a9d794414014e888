package keep

import (
	"maps"
	"slices"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
)

// News is what deltas and operators have asked for that a Service's description no longer shows. It is
// needed only until Consul has caught up. If it is lost, the rules only keep more instances. Its methods
// return a copy.
type News struct {
	// emptied is set if a delta has deleted the Service, or taken its last endpoint.
	emptied bool
	// dropped holds the Consul names that deltas have taken from it.
	dropped []string
	// superseded holds, by key, the addresses that were replaced by others, as opposed to going blank.
	superseded map[catalog.Key]string
	reaped     map[catalog.Ref]*catalog.Stored
}

// None reports whether there is nothing to remember.
func (n News) None() bool { return !n.emptied && len(n.dropped)+len(n.superseded)+len(n.reaped) == 0 }

// AfterDelta takes in what a delta has asked for. emptied is as in desired.Update.
func (n News) AfterDelta(before, after *desired.Service, emptied bool) News {
	n.emptied = (emptied || n.emptied) && after.Emptied()
	for _, name := range before.Names() {
		if name.Wanted && !after.Refused() && after.Under(name.Folded).Folded == "" && !slices.Contains(n.dropped, name.Folded) {
			n.dropped = append(slices.Clip(n.dropped), name.Folded)
		}
	}
	return n
}

// AfterChange takes in any new description, by a delta or a snapshot.
func (n News) AfterChange(before, after *desired.Service) News {
	n = n.without(before)
	if before == nil || !after.Unsure() {
		return n
	}
	had := map[catalog.Key]bool{}
	for _, wanted := range before.Wanted {
		had[wanted.Key] = true
	}
	now, gainedIngress := map[catalog.Key]*catalog.Wanted{}, false
	for wanted := range after.Described() {
		now[wanted.Key] = wanted
		gainedIngress = gainedIngress || wanted.Endpoint.GetKind() == catalog.Ingress && !wanted.Unsure() && !had[wanted.Key]
	}
	superseded := map[catalog.Key]string{}
	maps.Copy(superseded, n.superseded)
	for _, old := range before.Wanted {
		e, next := old.Endpoint, now[old.Key]
		switch kind := e.GetKind(); {
		case kind == catalog.Pod && next == nil,
			kind == catalog.Ingress && next == nil && gainedIngress,
			kind == catalog.NodePort && e.GetFallback() && next != nil && next.Endpoint.GetFallback() && next.Endpoint.GetAddress() != e.GetAddress():
			superseded[old.Key] = e.GetAddress()
		}
	}
	n.superseded = superseded
	return n
}

// AfterReap notes that some instances are given up, so that no rule that a reap ends keeps them.
func (n News) AfterReap(instances []*catalog.Stored) News {
	reaped := map[catalog.Ref]*catalog.Stored{}
	maps.Copy(reaped, n.reaped)
	for _, stored := range instances {
		reaped[stored.Ref()] = stored
	}
	n.reaped = reaped
	return n
}

// FollowOwners returns the News of some Services whose unmarked instances have changed. had gives the ones
// from before. A reap follows its instance to the new owner. An instance that has lost its owner to a
// deletion and found no other is given up too, or it would go on passing as a leftover.
func FollowOwners(changed []Service, had func(id string) []*catalog.Stored) map[string]News {
	reaped, bereft := map[catalog.Ref]*catalog.Stored{}, map[catalog.Ref]bool{}
	for _, s := range changed {
		maps.Copy(reaped, s.News.reaped)
		for _, stored := range had(s.ID) {
			bereft[stored.Ref()] = s.deleted()
		}
	}
	stays := func(stored *catalog.Stored) bool {
		return reaped[stored.Ref()] == nil && (!stored.Ownerless() || !bereft[stored.Ref()])
	}
	news := make(map[string]News, len(changed))
	for _, s := range changed {
		s.News.reaped = nil
		news[s.ID] = s.News.AfterReap(slices.DeleteFunc(slices.Clone(s.Stored), stays))
	}
	return news
}

// without forgets the names and instances that the Service wants again, so that their next loss is judged afresh.
func (n News) without(want *desired.Service) News {
	if want == nil || n.None() {
		return n
	}
	n.dropped = slices.DeleteFunc(slices.Clone(n.dropped), func(name string) bool { return want.Under(name).Wanted })
	if len(n.reaped) > 0 {
		wanted := map[catalog.Key]bool{}
		for _, w := range want.Wanted {
			wanted[w.Key] = true
		}
		n.reaped = maps.Clone(n.reaped)
		maps.DeleteFunc(n.reaped, func(_ catalog.Ref, stored *catalog.Stored) bool { return wanted[stored.Key] })
	}
	return n
}

func (n News) askedFor(lostName string, want *desired.Service) bool {
	return n.emptied && want.Emptied() || slices.Contains(n.dropped, lostName)
}
