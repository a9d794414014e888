package machine

import (
	"errors"
	"time"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/keep"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// Event is something that has happened to a cluster.
type Event interface{ apply(*Machine) }

// Step takes in an event. It only notes what has happened; Decide draws the conclusions.
func (m *Machine) Step(event Event) { event.apply(m) }

// Tick gives the time, the record and the state of the lease. It must come before each Decide. A drain, an
// undrain and a handover arrive as a change of the record.
type Tick struct {
	// See Lease for Renewed and Watched. Doubted is when the watcher last said that its view is not current.
	Now, Renewed, Watched, Doubted time.Time
	Record                         record.Record
	// Skew is how far this writer's clock is ahead of Consul's. Unless it is 0 no wait ends, since the
	// writer cannot tell which of the two is wrong. The record's times are Consul's.
	Skew time.Duration
	// Trusted is set while the inventory differs from Consul only by outside edits.
	Trusted bool
}

func (t Tick) apply(m *Machine) {
	m.seen.Tick = t
	if t.Record.Stale() {
		m.seen.staleAt = t.Record.StaleSince.Add(t.Skew)
	}
}

// Received brings snapshots and deltas. The machine takes over its maps.
type Received desired.Update

func (u Received) apply(m *Machine) {
	seen := &m.seen
	for service, after := range u.Services {
		seen.note(service, seen.news[service].AfterChange(seen.want[service], after))
	}
	if u.Snapshot != 0 {
		for service, news := range seen.news {
			if u.Services[service] == nil {
				seen.note(service, news.AfterChange(seen.want[service], nil))
			}
		}
	}
	for service := range u.Touched {
		before, after := seen.want[service], u.Services[service]
		if u.Snapshot != 0 {
			before = nil // Do not credit the snapshot's changes to a delta.
		}
		_, emptied := u.Emptied[service]
		seen.note(service, seen.news[service].AfterDelta(before, after, emptied))
		m.todo.Touch(service)
		m.mark(service, plan.ByDelta)
	}
	if u.Snapshot != 0 {
		m.markAll(plan.BySnapshot)
		seen.want = u.Services
		Confirmed{At: u.Taken}.apply(m)
		return
	}
	for service, want := range u.Services {
		seen.want[service] = want
		if want == nil {
			delete(seen.want, service)
		}
	}
}

// Confirmed says that what the cluster wants was complete and current at some time, as a snapshot does.
type Confirmed struct{ At time.Time }

func (c Confirmed) apply(m *Machine) {
	m.seen.snapshotAt, m.seen.unjudgedSnapshot = c.At, true
	m.markAll(plan.BySnapshot)
}

// Loaded says that all nodes have been read afresh.
type Loaded struct{}

func (Loaded) apply(m *Machine) {
	m.judged.recorded = false // A restore of Consul may have taken the record back too.
	switch seen := &m.seen; {
	case seen.end != nil:
		m.markAll(seen.end.Reason)
	case !seen.described():
		m.markAll(plan.ByLease)
	case seen.unjudgedSnapshot:
		m.markAll(plan.BySnapshot)
	default:
		m.markAll(plan.ByRepair)
	}
}

// Found brings the outside edits that a read of some nodes has shown.
type Found struct {
	Differences []catalog.Difference
	At          time.Time
}

func (f Found) apply(m *Machine) {
	for _, difference := range f.Differences {
		for _, stored := range []*catalog.Stored{difference.Before, difference.After} {
			if stored != nil {
				m.mark(stored.Service, plan.ByRepair)
			}
		}
		if difference.After == nil && !difference.Before.Unmarked {
			m.seen.vanished.count(difference.Before, f.At)
		}
	}
}

// Audited says that it is time to look for outside edits again. Old ones are forgotten.
type Audited struct{ At time.Time }

func (a Audited) apply(m *Machine) {
	for _, service := range m.seen.vanished.forgetOld(a.At) {
		m.mark(service, plan.ByRepair)
	}
}

// ErrNotCurrent refuses a reap while the writer may not know what the cluster wants.
var ErrNotCurrent = errors.New("the watcher is not renewing its lease, or has sent no complete snapshot since its view was last in doubt")

// Reap stops keeping the leftover, unreplaced and held instances. The machine's Status must be Current.
type Reap struct{}

func (Reap) apply(m *Machine) {
	for service, instances := range m.judged.kept.Reapable() {
		m.seen.note(service, m.seen.news[service].AfterReap(instances))
		m.mark(service, plan.ByReap)
		m.todo.Hasten(service)
	}
}

// End removes all instances, for an expiry or a purge. It is only for a machine that has had no snapshot.
type End struct {
	Reason plan.Reason
	// Unmarked holds, by "namespace/", instances of consul-k8s that go too.
	Unmarked map[string][]*catalog.Stored
}

func (e End) apply(m *Machine) {
	m.seen.end = &e
	m.markAll(e.Reason)
	for service := range e.Unmarked {
		m.mark(service, e.Reason)
	}
}

// observed is what the events have said.
type observed struct {
	Tick
	// want is nil until the first complete snapshot.
	want   desired.Cluster
	stored *catalog.Inventory
	// news lasts until Consul has caught up with it.
	news     map[string]keep.News
	vanished vanishings
	end      *End

	// snapshotAt is when the latest snapshot began to arrive, staleAt when the cluster
	// last went stale, and askedAt when a snapshot was last asked for.
	snapshotAt, staleAt, askedAt time.Time
	unjudgedSnapshot             bool
	// continuing is set while a round has left work for the next. Retries wait for the end of that.
	continuing bool
}

func (o *observed) note(service string, news keep.News) {
	if news.None() {
		delete(o.news, service)
	} else {
		o.news[service] = news
	}
}

func (o *observed) described() bool { return o.want != nil }

// inDoubt reports whether the watcher's view has been in doubt since its last snapshot.
// A renewal says that the view is current again, but only the snapshot that follows says
// what has changed meanwhile.
func (o *observed) inDoubt() bool {
	return o.snapshotAt.Before(o.staleAt) || o.snapshotAt.Before(o.Doubted)
}

func (o *observed) clock() keep.Clock {
	clock := keep.Clock{Now: o.Now, Snapshot: o.snapshotAt}
	switch {
	case o.Skew != 0:
		return keep.Clock{Now: o.Now.Add(-o.Skew)}
	case o.inDoubt():
	case o.Renewed.After(o.snapshotAt):
		clock.Heard = o.Renewed
	default:
		clock.Heard = o.snapshotAt
	}
	return clock
}
