// Package plan makes every decision about one cluster. Decide is its entry, and
// is pure: it has no clock, socket or goroutine, and changes none of its input.
package plan

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// ErrNotCurrent refuses a reap while the writer may not know what the cluster wants.
var ErrNotCurrent = errors.New("the watcher is not renewing its lease, or has sent no complete snapshot since its view was last in doubt")

// ErrOnlyRefusalsHeld refuses a reap that would remove nothing, and leave the whole hold in force.
var ErrOnlyRefusalsHeld = errors.New("all Services that are held are refused or frozen, and a reap removes nothing of those; " +
	"first cure the rejections that rollcall status lists")

// Goal is what a plan is for. Each but Sync is also the reason for its changes.
type Goal Reason

const (
	GoalSync      = Goal(0)         // follow the watcher, the lease and the hold
	GoalReap      = Goal(byReap)    // end the hold, and remove what adoption and a handover have left
	GoalMarkStale = Goal(byLease)   // declare the cluster stale, and carry out its policy
	GoalDrain     = Goal(byDrain)   // carry out the record's drains
	GoalExpire    = Goal(byExpiry)  // remove all instances
	GoalPurge     = Goal(byPurge)   // the same, on an operator's word
	GoalRelease   = Goal(byRelease) // hand the instances back to consul-k8s
)

// Input is all that a decision depends on.
type Input struct {
	State
	Goal    Goal
	Cluster string
	Layout  Layout
	// MaxInstances is 0 for no limit.
	MaxInstances           int
	ReapHold, AddressGrace time.Duration

	// Renewed and Watched are as for Lease.
	Now, Renewed, Watched time.Time
	// Doubted is when the watcher last said that its view is not current.
	Doubted time.Time

	Record record.Record
	// Stored holds only own instances and those to adopt, so no plan touches
	// another's. Nothing is planned from it unless Trusted is set.
	Stored  *catalog.Inventory
	Trusted bool

	// Whole asks for all changes in one plan, which is then never Partial.
	Whole bool

	// Listings holds the nodes' whole contents for GoalRelease, which writes them back.
	Listings map[string]*consul.Contents
	// AlsoPurge holds, by ID, instances of consul-k8s that GoalPurge removes too.
	AlsoPurge map[string]*catalog.Stored
}

// Need is what must happen before a plan can have changes.
type Need int

// The needs. The caller meets one, takes the plan's State and calls Decide again.
const (
	NeedNothing Need = iota
	NeedRecord       // store Plan.Record
	NeedRead         // read the cluster's nodes
	NeedNodes        // open Plan.Nodes
	NeedExpiry       // the lease has run out: go on with GoalExpire
)

// Decide returns what to do next for a cluster. Its cost follows the Services
// that are dirty, and not the size of the cluster.
func Decide(in Input) (Plan, error) {
	in.dirty = maps.Clone(in.dirty)
	switch in.Goal {
	case GoalSync:
		return in.sync()
	case GoalReap:
		return in.reap()
	case GoalMarkStale:
		return in.markStale(), nil
	case GoalDrain:
		return in.markChecks(), nil
	}
	return in.end(), nil
}

func (in *Input) sync() (Plan, error) {
	// A refusal ends with the snapshot, since a failing Consul must not cost the lease.
	if in.Described() && !in.Record.Unsynced.IsZero() && (in.Trusted || in.Record.Refusal != "") {
		in.Record.Unsynced, in.Record.Refusal = time.Time{}, ""
		return in.need(NeedRecord), nil
	}
	// The lease comes first, so that it moves on even if no node can be read.
	in.staleAt = cmp.Or(in.Record.StaleSince, in.staleAt)
	state, leaseDeadline := Lease(in.Record, in.Renewed, in.Watched, in.Now)
	switch {
	case state == Expired:
		return in.need(NeedExpiry), nil
	case state == Stale && !in.Record.Stale():
		return in.markStale(), nil
	case state == Live && in.Record.Stale():
		in.Record.StaleSince, in.Record.StaleMarked = time.Time{}, false
		return in.need(NeedRecord), nil
	}
	in.tendMarks()
	var waitDeadline time.Time
	switch {
	case !in.Described() && state == Live && !in.Dirty() && len(in.Record.Drains) == 0:
		return Plan{State: in.State, Deadline: leaseDeadline}, nil
	case !in.Trusted:
		return in.need(NeedRead), nil
	case in.Described():
		if p, err := in.prepare(); err != nil || p.Need != NeedNothing {
			return p, err
		}
		waitDeadline = in.tendRequest()
	}
	p := in.round()
	p.Deadline = earliest(leaseDeadline, waitDeadline, in.retries.nextDue(), in.handoverDeadline(p))
	return p, nil
}

// prepare settles what a cluster's changes depend on: its nodes, frozen namespaces, a handover, adoption, the graces and the hold.
func (in *Input) prepare() (Plan, error) {
	if first := in.Stored.Node(in.Layout.First); first != nil && first.HasAgent {
		return Plan{}, catalog.AgentNodeError(first.Name)
	}
	if nodes := in.unopenedNodes(); len(nodes) > 0 {
		return Plan{Need: NeedNodes, Nodes: nodes, State: in.State}, nil
	}
	before := in.Record
	in.tendFrozen()
	in.tendHandover()
	in.tendAdoption()
	in.tendGraces()
	if in.unjudged {
		in.judgeSnapshot()
	}
	if in.waitsChanged {
		in.recordWaits()
	}
	if !sameDecisions(before, in.Record) {
		return in.need(NeedRecord), nil
	}
	return Plan{}, nil
}

func (in *Input) reap() (Plan, error) {
	switch refused := in.heldRefusals(); {
	case !in.Described() || in.Record.Stale() || in.outdated():
		return Plan{}, ErrNotCurrent
	case len(in.held) > len(refused):
		for service := range in.held {
			if refused[service] == nil {
				in.mark(service, byReap)
			}
		}
		in.held = refused
		in.recordWaits()
		return in.need(NeedRecord), nil
	case in.reapEndsHandover():
		for service := range in.outgoing {
			in.mark(service, byReap)
		}
		in.Record.Handover.Since = time.Time{}
		return in.need(NeedRecord), nil
	}
	// A reap only removes. An addition that is still missing keeps what it replaces.
	p := in.changes(in.Reaped(), nil)
	p.Writes, p.Nodes = Stage{Waiting: p.Writes.Fresh}, nil
	if !in.Matching() {
		p.alsoRemove(in.Leftovers(), byReap)
	}
	if len(in.held) > 0 && len(in.Reaped()) == 0 && p.size() == 0 {
		return Plan{}, ErrOnlyRefusalsHeld
	}
	return p, nil
}

func (in *Input) markStale() Plan {
	switch {
	case !in.Record.Stale():
		in.Record.StaleSince = in.Now
		return in.need(NeedRecord)
	case staleAction(in.Record) == "":
		return in.need(NeedNothing)
	}
	return in.markChecks()
}

// markChecks plans what the lease and the drains call for, with no word from a watcher.
func (in *Input) markChecks() Plan {
	if !in.Trusted {
		return in.need(NeedRead)
	}
	in.tendMarks()
	return in.changes(in.dirty, nil)
}

// end plans the goals after which the cluster has nothing in Consul.
func (in *Input) end() Plan {
	switch {
	case !in.Trusted:
		return in.need(NeedRead)
	case in.Goal == GoalRelease:
		var changes []Change
		for node, contents := range in.Listings {
			changes = append(changes, Unmark(in.Cluster, node, contents)...)
		}
		Sort(changes)
		return Plan{State: in.State, Writes: Stage{Fresh: because(byRelease, changes)}}
	}
	in.State = State{want: map[string]*desired.Service{}}
	in.markAll(Reason(in.Goal))
	p := in.changes(in.dirty, nil)
	p.alsoRemove(slices.SortedFunc(maps.Values(in.AlsoPurge), byID), Reason(in.Goal))
	return p
}

func (in *Input) need(need Need) Plan { return Plan{Need: need, State: in.State, Record: in.Record} }

// earliest ignores zero times.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}
