package cluster

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/contain"
	"github.com/rollcall/rollcall/writer/internal/store"
)

const (
	auditReadsAtOnce = 2
	rereadWait       = time.Second
)

// audit looks over a cluster's nodes in the background, so that deltas do not
// wait for it. Surveys and snapshots ask for a pass; one runs at a time. A pass may outlast the interval.
//
// The audit cannot tell an outside deletion from a restore of Consul. So it also puts back the instances
// of a stale cluster whose watcher is connected. They get their last known status, unless a drain or the
// stale action overrides it.
type audit struct {
	store    *store.Store
	readers  sync.WaitGroup
	results  chan readResult
	queue    []visit
	inFlight int
	// err is the latest failure of a read in this pass, and failingSince the time of the first.
	err          error
	failingSince time.Time

	current, next pass
	audited       audited
}

// pass says what a look at the nodes is for. The zero value is no pass.
type pass struct {
	// snapshot is the sequence number of a snapshot whose ack waits until every node is read, or 0.
	snapshot uint64
	survey   *store.Survey
}

// audited is what is kept of the survey that the last pass began with.
type audited struct {
	number int
	stamp  consul.Stamp
	at     time.Time
	// sweptBy is the number of the survey that ends the sweep since the last change.
	sweptBy int
}

// visit is the audit of one node. It reads the node, unless a survey confirms that the node is unchanged.
type visit struct {
	node   string
	survey *store.Survey // nil if the node must be read
	sweep  bool
	// after is a time by which Consul had all that the pass must find. Another cluster's read of the node can
	// be reused if it began later.
	after time.Time
}

type readResult struct {
	visit
	read    *catalog.Read
	reading *catalog.Reading // nil if the node is unchanged
	err     error
}

// advance starts further reads, or the next pass. It must be called between rounds.
func (a *audit) advance(ctx context.Context) {
	if a.idle() {
		a.current, a.next, a.err, a.failingSince = a.next, pass{}, nil, time.Time{}
		a.queue = a.visits(a.current)
		a.current.survey = nil // It may be large.
	}
	for ; a.inFlight < auditReadsAtOnce && len(a.queue) > 0; a.queue = a.queue[1:] {
		if v := a.queue[0]; a.store.Inventory.Node(v.node) != nil { // It may have been given up meanwhile.
			a.begin(ctx, v)
		}
	}
	if len(a.queue) == 0 {
		a.queue = nil
	}
}

// visits returns what a pass has to do, and notes its survey as audited.
func (a *audit) visits(p pass) (visits []visit) {
	if p == (pass{}) {
		return nil
	}
	last, changed := a.audited, p.survey != nil && a.showsChange(p.survey)
	var written map[catalog.Ref]time.Time
	if s := p.survey; s != nil {
		written = a.store.WrittenSince(s.At)
		a.audited = audited{s.Number, s.Stamp, s.At, s.Number + s.Spread - 1}
		if !changed {
			a.audited.sweptBy = min(a.audited.sweptBy, last.sweptBy)
		}
	}
	for _, node := range a.store.Inventory.Nodes() {
		switch s := p.survey; {
		case p.snapshot != 0:
			visits = append(visits, visit{node: node.Name, after: time.Now()})
		case changed && s.Contradicts(node, written):
			visits = append(visits, visit{node: node.Name, after: s.Stamped})
		case s.Sweeps(node.Name, last.number) && (changed || last.number < last.sweptBy):
			visits = append(visits, visit{node: node.Name, after: s.Stamped, survey: s, sweep: true})
		case changed && (node.Version.Index != 0 || s.Affords(node)): // A write has the index forgotten.
			visits = append(visits, visit{node: node.Name, after: s.Stamped, survey: s})
		}
	}
	return visits
}

// showsChange reports whether anything may differ from the last pass. An equal stamp is not
// enough: a restore can take Consul back to exactly the audited state, and so
// undo what has been written since.
func (a *audit) showsChange(s *store.Survey) bool {
	return s.Stamp == (consul.Stamp{}) || s.Stamp != a.audited.stamp || !a.store.LastCommit().Before(a.audited.at)
}

func (a *audit) begin(ctx context.Context, v visit) {
	if written := a.store.LastCommit(); written.After(v.after) {
		v.after = written
	}
	result := readResult{visit: v, read: a.store.Inventory.BeginRead(v.node)}
	a.inFlight++
	a.readers.Go(func() {
		result.err = contain.Run(func() (err error) {
			result.reading, err = a.fetch(ctx, v, result.read.Known)
			return err
		})
		if result.err != nil {
			backoff.Sleep(ctx, rereadWait)
		}
		a.results <- result
	})
}

// fetch runs outside the loop's goroutine. It returns nil if the node is unchanged.
func (a *audit) fetch(ctx context.Context, v visit, known consul.Version) (*catalog.Reading, error) {
	if v.survey != nil {
		if same, err := a.store.Confirm(ctx, v.survey, v.node, known, v.sweep); same || err != nil {
			return nil, err
		}
	}
	return a.store.Fetch(ctx, v.node, v.after)
}

// afterSurvey asks for a pass, which does nothing if nothing has changed.
func (a *audit) afterSurvey(survey *store.Survey) { a.next.survey = survey }

// afterSnapshot asks for a pass. If the store has yet to load the nodes, that load counts as the pass.
func (a *audit) afterSnapshot(sequence uint64) {
	if a.store.State() != store.Trusted && a.unreadSnapshot() == 0 {
		a.current.snapshot = sequence
	} else {
		a.next.snapshot = cmp.Or(a.next.snapshot, sequence)
	}
}

// unreadSnapshot returns the first snapshot that waits for a pass, or 0.
func (a *audit) unreadSnapshot() uint64 { return cmp.Or(a.current.snapshot, a.next.snapshot) }

func (a *audit) idle() bool { return len(a.queue) == 0 && a.inFlight == 0 }

// finishedSnapshot reports whether a snapshot's pass has all its reads, and only waits for advance.
func (a *audit) finishedSnapshot() bool { return a.idle() && a.current.snapshot != 0 }

// merge takes in a read, and returns the outside edits that it shows.
func (a *audit) merge(result readResult) []catalog.Difference {
	a.inFlight--
	switch {
	case result.err != nil:
		if !contain.Panicked(a.err) {
			a.err, a.failingSince = result.err, cmp.Or(a.failingSince, time.Now())
		}
		a.queue = append(a.queue, result.visit)
	case result.reading == nil:
		result.read.Drop()
	default:
		return a.store.Merge(result.read, *result.reading)
	}
	return nil
}
