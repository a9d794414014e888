package explore

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/guard"
	"github.com/rollcall/rollcall/writer/internal/keep"
	"github.com/rollcall/rollcall/writer/internal/machine"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// The checks excuse only this:
//
//   - An instance stays, or its check is wrong, while Consul refuses the write or an addition that
//     the removal waits for. There must be a rejection. A new writer is then not compared, and a
//     plan of everything may add more.
//   - The cluster is over its limit after kept instances stop being kept, while Consul refuses
//     writes, or if a new writer took over between an addition and its removal.
//   - An unready instance goes, or a removal waits for no addition, if the limit lacks room.
//   - A loss is held needlessly if a delta asked for it or for another loss in an earlier step, or
//     if a hold lasted when it appeared.
//   - A reap leaves an instance that it listed if the new cluster of a handover calls for it too,
//     if the writer dies, or if the instance is refused or blank before its removal.
//
// The world has one Consul node, no lease expiry and no bulk work, and it imitates the watcher's
// messages. The simulation runs the real watcher and writer.

// checkWrite looks at one transaction. The notes are still those from before it.
func (s *state) checkWrite(before, after *instance) {
	switch {
	case after == nil:
		s.checkRemoval(before)
	case after.check.ID == "":
		s.fail(noGap, "%v has no check", after)
	case before == nil:
		if c, called := s.callFor(after); !called || s.deferred(after.owner, c) {
			s.fail(noTrafficMoves, "%v is added, and nothing calls for it", after)
		}
	case before.kept != notKept && before.registration != after.registration, before.owner == nobody:
		s.fail(noTrafficMoves, "%v is rewritten while it must stay as it is", before)
	default:
		if _, known := s.fate(before); !known && after.health() != max(before.health(), s.ifReady(before.owner)) {
			s.fail(noTrafficMoves, "%v turns %s, although nothing is known of its endpoint", before, after.check.Status)
		}
	}
}

func (s *state) checkRemoval(i *instance) {
	c, called := s.callFor(i)
	switch {
	case !s.oracle.described:
		s.fail(noGap, "%v is removed before any snapshot", i)
	case i.kept == refused:
		s.fail(noTrafficMoves, "%v is removed because of a fault", i)
	case i.kept != notKept:
		s.fail(waitsEndOnTime, "%v is removed while it must stay as "+word(i.kept), i)
	case called && s.answered(i.owner, c): // It was a duplicate.
	case called && (c.ready || !s.step.crowded):
		s.fail(noGap, "%v is removed while its Service calls for it", i)
	case i.owner != nobody && !s.step.crowded:
		for id, calls := range s.oracle.calls {
			for _, c := range calls {
				if (id == i.owner || c.name == i.name) && !s.answered(id, c) && !s.deferred(id, c) {
					s.fail(noGap, "%v is removed before %s is added", i, c.address)
				}
			}
		}
	}
}

func (s *state) answered(id int, c call) bool {
	return slices.ContainsFunc(s.catalog.instances, func(i instance) bool { return i.owner == id && i.endpoint == c.endpoint })
}

// deferred reports whether a pod must not stand in for a blank address yet.
func (s *state) deferred(id int, c call) bool {
	return c.fallback && slices.ContainsFunc(s.catalog.instances, func(i instance) bool { return i.owner == id && i.kept == blank })
}

// crowded reports whether the limit has no room for all that is called for.
func (s *state) crowded() bool {
	called, kept := len(s.oracle.calls[a])+len(s.oracle.calls[b]), 0
	for n := range s.catalog.instances {
		i := &s.catalog.instances[n]
		switch _, answers := s.callFor(i); {
		case i.owner == nobody:
		case i.kept == notKept:
			if s.refusing != refusesNothing && (!answers || i.peer) { // Its removal may have to wait.
				called++
			}
		case answers:
			kept, called = kept+1, called-1
		default:
			kept++
		}
	}
	return called > s.limit || called+kept > 2*s.limit
}

// unwritable reports whether Consul refuses all writes to an instance.
func (s *state) unwritable(i *instance) bool { return s.refusing == refusesX && i.name == a }

// checkStep looks at the state in which an event has left the world.
func (s *state) checkStep() {
	table := s.machine.Status().Kept.ByRef()
	if s.oracle.described {
		s.acceptHolds(table)
		s.checkCalls()
		s.checkLimit(table)
	}
	for n := range s.catalog.instances {
		i := &s.catalog.instances[n]
		if s.oracle.described {
			s.checkTable(i, table[i.ref()])
		}
		s.checkHealth(i)
	}
	s.checkAsked()
	s.oracle.eachLoss(func(_, _ int, l *loss) { l.justAsked = false })
}

func (i *instance) ref() catalog.Ref { return catalog.Ref{Node: node, ID: i.registration.ID} }

// acceptHolds takes on the holds that the writer may begin, and need not. It may also forget a reap that was overruled.
func (s *state) acceptHolds(table map[catalog.Ref]keep.Entry) {
	for n := range s.catalog.instances {
		i := &s.catalog.instances[n]
		entry := table[i.ref()]
		if i.overruled && entry.Reason != i.kept {
			s.forgetReap(i)
			s.judge()
		}
		if entry.Reason == held && i.owner != nobody {
			if l := &s.oracle.losses[i.owner][i.name]; l.mayBeHeld && (l.heldSince.IsZero() || entry.Since.Before(l.heldSince)) {
				l.heldSince = entry.Since
				s.judge()
			}
		}
	}
}

func (s *state) checkTable(i *instance, entry keep.Entry) {
	_, called := s.callFor(i)
	isCopy := i.peer && s.refusing == refusesNothing && !s.crowded()
	switch {
	case entry.Reason != i.kept && i.kept == notKept:
		s.fail(waitsEndOnTime, "%v is kept as "+word(entry.Reason)+", and must not be", i)
	case entry.Reason != i.kept:
		s.fail(neverSilent, "%v must be listed as "+word(i.kept)+", and is "+word(entry.Reason), i)
	case dayOf(entry.Until) != dayOf(i.until):
		s.fail(waitsEndOnTime, "%v is "+word(i.kept)+" until day %d, and must be until day %d", i, dayOf(entry.Until), dayOf(i.until))
	case i.kept != notKept, called && !isCopy:
	case s.refusing == refusesNothing:
		s.fail(converges, "%v stays, and nothing keeps it", i)
	case s.rejected == [2]bool{} && i.owner != nobody:
		s.fail(neverSilent, "%v stays, and is neither kept nor in a rejection", i)
	}
}

func (s *state) checkCalls() {
	for id, calls := range s.oracle.calls {
		if s.oracle.refused[id] && !s.oracle.told[id].frozen && !s.rejected[id] {
			s.fail(neverSilent, "%s is refused, and has no rejection", serviceNames[id])
		}
		for _, c := range calls {
			switch {
			case s.answered(id, c), s.deferred(id, c):
			case !s.rejected[id]:
				s.fail(neverSilent, "%s lacks an instance for %s, and has no rejection", serviceNames[id], c.address)
			case s.refusing == refusesNothing && !s.crowded():
				s.fail(withinLimit, "%s lacks an instance for %s, although there is room", serviceNames[id], c.address)
			}
		}
	}
}

func (s *state) checkHealth(i *instance) {
	switch alive, known := s.fate(i); {
	case i.owner == nobody || s.unwritable(i):
	case known && !alive && i.health() != critical:
		s.fail(nothingDead, "%v has no ready endpoint", i)
	case i.health() < s.ifReady(i.owner):
		s.fail(converges, "%v does not show its drain or its stale lease", i)
	case alive && i.health() > s.ifReady(i.owner):
		s.fail(noTrafficMoves, "%v has a ready endpoint", i)
	}
}

// checkLimit looks only at steps that add. A Service may keep its size, also where instances that were
// kept, or the peer's, have taken the cluster past its limit.
func (s *state) checkLimit(table map[catalog.Ref]keep.Entry) {
	var all, unkept int
	for _, i := range s.catalog.instances {
		if i.owner != nobody {
			all++
			if _, kept := table[i.ref()]; !kept {
				unkept++
			}
		}
	}
	grew := s.step.additions > s.step.removals && s.refusing == refusesNothing
	// A Service at the limit swaps a pod by adding first. A writer that takes over in between lets it keep that size.
	if grew && !s.step.crashed && (unkept-s.step.released > s.limit || all > 2*s.limit) {
		s.fail(withinLimit, "the cluster has grown to %d instances, of which %d are not kept, under a limit of %d", all, unkept, s.limit)
	}
}

// checkAsked expects a request for any snapshot without which a wait or a drain would outlast its end.
func (s *state) checkAsked() {
	overdue := slices.ContainsFunc(s.catalog.instances, func(i instance) bool { return !i.until.IsZero() && i.until.Before(s.now) })
	needed := overdue || s.oracle.drainShown != s.oracle.drained
	if needed && s.oracle.described && (s.link == current || s.link == renewing) && s.machine.Status().Asked.IsZero() {
		s.fail(waitsEndOnTime, "only a snapshot can end a wait or a drain, and the writer asks for none")
	}
}

// noteReap returns the IDs of the instances that the table lists as reapable, and of the other kept ones.
func (s *state) noteReap() (listed, others []string) {
	for entry := range s.machine.Status().Kept.All() {
		if entry.Reason == refused || entry.Reason == blank {
			others = append(others, entry.Instance.ID)
		} else {
			listed, s.catalog.find(entry.Instance.ID).reaped = append(listed, entry.Instance.ID), true
		}
	}
	s.judge()
	return listed, others
}

// checkReap lets an old instance stay that the new cluster calls for too. A crash ends the reap with an error.
func (s *state) checkReap(listed, others []string) {
	for _, id := range listed {
		if i := s.catalog.find(id); i != nil && i.reaped && s.refusing == refusesNothing {
			s.fail(reapIsExact, "%v was listed, and stays", i)
		}
	}
	for _, id := range others {
		if s.catalog.find(id) == nil {
			s.fail(reapIsExact, "%s was not listed, and is gone", id)
		}
	}
}

// checkState makes the checks that need no history, and so are made once for each state.
func (s *state) checkState() {
	if !s.oracle.described {
		return
	}
	fleet := guard.FleetOf([]record.Entry{{Cluster: clusterID, Record: s.record}})
	for _, i := range s.catalog.instances {
		member := consul.Member{Service: consul.MemberService{Service: *i.registration}, Checks: []struct{ Status string }{{i.check.Status}}}
		if member.Node.Name = node; i.kept != notKept && fleet.Serves([]consul.Member{member}) {
			s.fail(guardSkipsKept, "a drain's guard counts on %v, which is "+word(i.kept), &i)
		}
	}
	// The writer forgets what a delta has asked for once no write is pending. It may then hold more.
	var asked bool
	s.oracle.eachLoss(func(_, _ int, l *loss) { asked = asked || l.asked })
	replanned := s.probe(func(p *state) {
		p.machine.Step(machine.Loaded{})
		p.settle()
	})
	// A plan of everything counts on the room that its removals make, also those that Consul refuses.
	if s.refusing == refusesNothing || replanned.step.additions == 0 {
		s.compare("a plan of everything", s, replanned, asked)
	}
	// A new writer does not know which of the changes that Consul refuses a delta or a reap has asked for.
	if s.link == current && s.refusing == refusesNothing {
		// Its snapshot ends what waits for one.
		incremental := s
		if !s.machine.Status().Asked.IsZero() {
			incremental = s.probe((*state).sendSnapshot)
		}
		s.compare("a new writer", incremental, s.probe((*state).newWriter), asked)
	}
}

func (s *state) probe(do func(*state)) *state {
	p := s.clone()
	p.step.unchecked = true
	do(p)
	return p
}

func (s *state) compare(who string, want, got *state, mayHoldMore bool) {
	wantTable, gotTable := want.machine.Status().Kept.ByRef(), got.machine.Status().Kept.ByRef()
	same := slices.EqualFunc(want.catalog.instances, got.catalog.instances, func(x, y instance) bool {
		p, q := wantTable[x.ref()], gotTable[y.ref()]
		if mayHoldMore && p.Reason == notKept && q.Reason == held {
			p = q
		}
		return x.registration.ID == y.registration.ID && x.check == y.check && (want != s || x.registration == y.registration) &&
			p.Reason == q.Reason && dayOf(p.Since) == dayOf(q.Since) && dayOf(p.Until) == dayOf(q.Until)
	})
	if !same {
		s.fail(sameAnswer, who+" leaves\n\t\t%s", strings.Join(got.listing(), "\n\t\t"))
	}
}

// listing returns the catalog, with what the writer's table says of each instance.
func (s *state) listing() (lines []string) {
	table := s.machine.Status().Kept.ByRef()
	for _, i := range s.catalog.instances {
		line := i.String()
		if entry, kept := table[i.ref()]; kept {
			line += ", " + word(entry.Reason)
			if !entry.Until.IsZero() {
				line += fmt.Sprintf(" for %d days", max(dayOf(entry.Until)-dayOf(s.now), 0))
			}
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines
}

// dayOf counts from 1, and gives 0 for no time.
func dayOf(t time.Time) int {
	if t.IsZero() {
		return 0
	}
	return int(t.Sub(epoch)/day) + 1
}

func word(r reason) string {
	if r == notKept {
		return "not kept"
	}
	return strings.ToLower(strings.TrimPrefix(r.String(), "KEPT_REASON_"))
}
