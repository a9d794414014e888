package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// Planner plans the Services of one cluster.
type Planner struct {
	// OnStale is what happens to passing checks. It is empty unless the cluster is stale, or was and has sent no snapshot since.
	OnStale record.StaleAction
	// Homes are the nodes on which instances may stay, by folded name. An instance
	// elsewhere is replaced.
	Homes map[string]*catalog.Node

	drains []shownDrain
	// drained is the health that a drain gives the instance at hand. Only under sets it.
	drained catalog.Health
}

// ServicePlan makes one Service right. Its removals must wait for its writes.
type ServicePlan struct {
	Writes, Removals []Change
	// Kept counts the instances that stay as they are.
	Kept int
}

// Service plans one Service. A nil want means that it is gone.
func (p Planner) Service(want *desired.Service, stored []*catalog.Stored) ServicePlan {
	if want == nil {
		want = &desired.Service{}
	} else if want.Refused() {
		return p.Spare(stored, func(*catalog.Stored) readiness { return unknown })
	}
	var plan ServicePlan
	best, surplus := p.index(stored)
	for _, wanted := range want.Wanted {
		old := best[wanted.Key]
		// An instance cannot be renamed in place, which matters if someone has edited it.
		if old == nil || old.Name != wanted.Name() || !p.atHome(old) {
			plan.Writes = append(plan.Writes, p.add(wanted, old))
			continue
		}
		delete(best, wanted.Key)
		plan.note(p.update(wanted, old))
	}
	for _, key := range want.Spared {
		if old := best[key]; old != nil {
			delete(best, key)
			plan.note(p.spare(old, unknown))
		}
	}
	for _, old := range best {
		plan.Removals = append(plan.Removals, removal(old))
	}
	for _, old := range surplus {
		plan.Removals = append(plan.Removals, removal(old))
	}
	Sort(plan.Writes)
	Sort(plan.Removals)
	return plan
}

// Spare plans instances that must stay, because their Service is refused, held or
// not described yet. Their checks can only get worse.
func (p Planner) Spare(stored []*catalog.Stored, endpoint func(*catalog.Stored) readiness) ServicePlan {
	var plan ServicePlan
	for _, old := range stored {
		plan.note(p.spare(old, endpoint(old)))
	}
	Sort(plan.Writes)
	return plan
}

// Postpone stands in for removals whose Service has failing additions. Those
// instances stay, but each passes only if its address is still that of a ready
// endpoint, as after a rename.
func (p Planner) Postpone(want *desired.Service, removals []Change) []Change {
	isReady := readyAddresses(want)
	var plan ServicePlan
	for _, change := range removals {
		old := change.Old
		plan.note(setHealth(old, p.under(old.Service, old.Name).status(readinessOf(isReady[hostPort{old.Address, old.Port}]), old.Check.Health)))
	}
	return plan.Writes
}

// readyAddresses returns where a Service, which may be nil, has a ready endpoint.
func readyAddresses(want *desired.Service) map[hostPort]bool {
	isReady := map[hostPort]bool{}
	for _, wanted := range cmp.Or(want, &desired.Service{}).Wanted {
		at := hostPortOf(wanted)
		isReady[at] = isReady[at] || wanted.Endpoint.GetReady()
	}
	return isReady
}

// spared returns the stored instances that stay for a fault: those of the endpoints
// that were left out, or all if the Service is refused. The Service may be nil.
func spared(want *desired.Service, stored []*catalog.Stored) []*catalog.Stored {
	switch {
	case !want.Spares():
		return nil
	case want.Refused():
		return stored
	}
	keys := slices.Sorted(slices.Values(want.Spared))
	return slices.DeleteFunc(slices.Clone(stored), func(old *catalog.Stored) bool {
		_, isSpared := slices.BinarySearch(keys, old.Key)
		return !isSpared
	})
}

type hostPort struct {
	address string
	port    int
}

func hostPortOf(wanted *catalog.Wanted) hostPort {
	return hostPort{wanted.Endpoint.GetAddress(), int(wanted.Endpoint.GetPort())}
}

func (plan *ServicePlan) note(change Change, needed bool) {
	if needed {
		plan.Writes = append(plan.Writes, change)
	} else {
		plan.Kept++
	}
}

// index picks one instance per key: one on a node of Homes, and of those the oldest.
func (p Planner) index(stored []*catalog.Stored) (best map[catalog.Key]*catalog.Stored, surplus []*catalog.Stored) {
	best = make(map[catalog.Key]*catalog.Stored, len(stored))
	for _, winner := range stored {
		if loser := best[winner.Key]; loser != nil {
			if p.better(loser, winner) {
				winner, loser = loser, winner
			}
			surplus = append(surplus, loser)
		}
		best[winner.Key] = winner
	}
	return best, surplus
}

func (p Planner) better(a, b *catalog.Stored) bool {
	if p.atHome(a) != p.atHome(b) {
		return p.atHome(a)
	}
	return cmp.Or(cmp.Compare(a.CreateIndex, b.CreateIndex), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Node, b.Node)) < 0
}

func (p Planner) atHome(stored *catalog.Stored) bool {
	return p.Homes[catalog.Fold(stored.Node)] != nil
}

// add makes a new instance. One that replaces itself on another node keeps its ID.
func (p Planner) add(wanted *catalog.Wanted, elsewhere *catalog.Stored) Change {
	id := wanted.NewID()
	if elsewhere != nil && elsewhere.Name == wanted.Name() {
		id = elsewhere.ID
	}
	// The ID can be taken by an instance whose mark was removed, and which is
	// therefore no longer ours to write.
	for n := 2; p.taken(id); n++ {
		id = fmt.Sprintf("%s-%d", wanted.NewID(), n)
	}
	return Change{Kind: Add, New: asStored(wanted, "", id, p.check(wanted, id, catalog.Check{})), wanted: wanted}
}

func (p Planner) taken(id string) bool {
	id = catalog.Fold(id)
	for _, node := range p.Homes {
		if node.Has(id) {
			return true
		}
	}
	return false
}

func (p Planner) update(wanted *catalog.Wanted, old *catalog.Stored) (Change, bool) {
	check := p.check(wanted, old.ID, old.Check)
	if old.Digest == wanted.Digest {
		return setCheck(old, check)
	}
	change := Change{Kind: Update, Old: old, New: asStored(wanted, old.Node, old.ID, check), wanted: wanted}
	if old.Unmarked {
		change.Kind = Adopt
	}
	return change, true
}

func (p Planner) spare(old *catalog.Stored, endpoint readiness) (Change, bool) {
	if old.Unmarked {
		return Change{}, false
	}
	return setHealth(old, p.under(old.Service, old.Name).status(endpoint, old.Check.Health))
}

func (p Planner) check(wanted *catalog.Wanted, id string, stored catalog.Check) catalog.Check {
	p = p.under(wanted.Shared.Service, wanted.Name())
	return wanted.Check(id, stored.ID, p.status(readinessOf(wanted.Endpoint.GetReady()), stored.Health))
}

func setHealth(old *catalog.Stored, health catalog.Health) (Change, bool) {
	alike := old.Check.Status == health.Status && old.Check.WasReady() == health.WasReady()
	if old.Check.ID == "" || alike && !health.IsDrained() {
		return Change{}, false
	}
	check := old.Check
	check.Health = health
	return setCheck(old, check)
}

func setCheck(old *catalog.Stored, check catalog.Check) (Change, bool) {
	if old.Check == check {
		return Change{}, false
	}
	next := *old
	next.Check = check
	return Change{Kind: Health, Old: old, New: &next}, true
}

// asStored returns what a read will show once the instance has been written.
func asStored(wanted *catalog.Wanted, node, id string, check catalog.Check) *catalog.Stored {
	at := hostPortOf(wanted)
	return &catalog.Stored{
		Node: node, ID: id, Name: wanted.Name(), Service: wanted.Shared.Service, Key: wanted.Key,
		Address: at.address, Port: at.port, Digest: wanted.Digest, Check: check, Pod: wanted.Pod(),
		Targeted: wanted.Endpoint.GetNodeName() != "" || wanted.Endpoint.GetRefName() != "",
	}
}
