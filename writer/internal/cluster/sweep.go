package cluster

import (
	"cmp"
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
)

const (
	sweepWidth = 2
	rereadWait = time.Second
)

// Probe is the catalog's stamp, and a time before it was asked for.
type Probe struct {
	Stamp consul.Stamp
	At    time.Time
}

// sweep reads all of a cluster's nodes in the background, so that deltas do not
// wait for it. Audits and snapshots both ask for one.
type sweep struct {
	spawn    func(func(context.Context))
	results  chan readResult
	queue    []string
	inFlight int
	err      error // of the last read

	// current is the running sweep's purpose; next is that of the one to follow.
	current, next purpose
	// audited is the probe before the last audit began.
	audited Probe
}

type purpose struct {
	read bool
	// snapshot cannot be acked before the sweep has finished; 0 for none.
	snapshot uint64
	probe    Probe
}

type readResult struct {
	read    *catalog.Read
	reading *catalog.Reading // nil if there is no news
	err     error
}

// Audit has the loop look for outside edits, unless the probe shows that there are none.
func (l *Loop) Audit(probe Probe) { offer(l.probes, probe) }

func (l *Loop) audit(probe Probe) {
	for _, service := range l.contests.forgetOld(time.Now()) {
		l.mark(service, byRepair)
	}
	// An equal stamp is not enough: a restore can take Consul back to exactly the
	// audited state, and so undo what has been written since.
	unchanged := probe.Stamp == l.sweep.audited.Stamp && l.lastCommit.Before(l.sweep.audited.At)
	if l.want != nil && !unchanged {
		l.sweep.next.read, l.sweep.next.probe = true, probe
	}
}

// owe notes a snapshot. If the nodes have yet to be loaded, that is its read.
func (s *sweep) owe(snapshot uint64, read bool) {
	if !read && s.current.snapshot == 0 && s.next.snapshot == 0 {
		s.current.snapshot = snapshot
		return
	}
	s.next.read, s.next.snapshot = true, cmp.Or(s.next.snapshot, snapshot)
}

func (s *sweep) idle() bool { return len(s.queue) == 0 && s.inFlight == 0 }

// finishedSnapshot reports whether the reads for a snapshot have just come in.
func (s *sweep) finishedSnapshot() bool { return s.idle() && s.current.snapshot != 0 }

// ackable returns the last sequence number that waits for no read.
func (s *sweep) ackable(received uint64) uint64 {
	if waiting := cmp.Or(s.current.snapshot, s.next.snapshot); waiting != 0 {
		return waiting - 1
	}
	return received
}

// advanceSweep starts further reads. It must be called between rounds.
func (l *Loop) advanceSweep() {
	s := &l.sweep
	if s.idle() {
		s.current, s.next = s.next, purpose{}
		if !s.current.probe.At.IsZero() {
			s.audited = s.current.probe
		}
		for _, node := range l.inv.Nodes() {
			if s.current.read {
				s.queue = append(s.queue, node.Name)
			}
		}
	}
	for ; s.inFlight < sweepWidth && len(s.queue) > 0; s.queue = s.queue[1:] {
		if l.inv.Node(s.queue[0]) == nil {
			continue
		}
		read := l.inv.BeginRead(s.queue[0])
		s.inFlight++
		s.spawn(func(ctx context.Context) {
			reading, err := l.fetchNews(ctx, read)
			if err != nil {
				backoff.Sleep(ctx, rereadWait)
			}
			s.results <- readResult{read, reading, err}
		})
	}
	if s.idle() && s.current.read { // what was left to read has been given up meanwhile
		offer(l.nudges, struct{}{})
	}
}

func (l *Loop) collectReads() {
	for len(l.sweep.results) > 0 {
		l.merge(<-l.sweep.results)
	}
}

func (l *Loop) merge(result readResult) {
	l.sweep.inFlight--
	if l.sweep.err = result.err; result.err != nil {
		l.sweep.queue = append(l.sweep.queue, result.read.Node())
		return
	}
	if result.reading == nil {
		result.read.Drop()
		return
	}
	l.drifted(l.inv.Merge(result.read, *result.reading))
}

// drifted plans again whatever a read found otherwise than the writer had left it.
func (l *Loop) drifted(differences []catalog.Difference) {
	for _, difference := range differences {
		for _, stored := range []*catalog.Stored{difference.Before, difference.After} {
			if stored != nil {
				l.mark(stored.Service, byRepair)
			}
		}
		if difference.After == nil {
			l.contests.vanished(difference.Before, time.Now())
		}
	}
	if len(differences) > 0 {
		l.log.Info("found instances that something else has changed", "count", len(differences))
	}
}
