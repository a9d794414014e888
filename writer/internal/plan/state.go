package plan

import (
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// State is what a stream has said and what is left to do about it. It lasts as
// long as the stream. Its methods take in events, and Decide draws the conclusions.
type State struct {
	Adoption

	// want is nil until the first complete snapshot. Nothing is removed before.
	want map[string]*desired.Service
	// newSnapshot is set until the hold has judged the latest snapshot.
	newSnapshot bool
	// dirty holds the Services that need planning, each with the reason.
	dirty map[string]Reason
	// emptied holds the Services that a delta left without instances, until that is written.
	emptied map[string]bool
	held    map[string]bool
	// onStale is the staleAction for which the checks were last planned.
	onStale  record.StaleAction
	retries  retries
	vanished vanishings
}

// NewState returns the state of a stream that has said only hello.
func NewState(adoption Adoption) State {
	return State{Adoption: adoption, emptied: map[string]bool{}, retries: retries{}, vanished: vanishings{}}
}

// Described reports whether a complete snapshot has come.
func (s *State) Described() bool { return s.want != nil }

// Dirty reports whether any Service waits to be planned.
func (s *State) Dirty() bool { return len(s.dirty) > 0 }

// Receive takes in snapshots and deltas. A delta is explicit, so it is never held.
func (in *Input) Receive(update desired.Update) {
	for service := range update.Touched {
		delete(in.dirty, service)
		in.mark(service, byDelta)
		delete(in.held, service)
		delete(in.emptied, service)
		if update.Services[service].Emptied() {
			in.emptied[service] = true
		}
	}
	if update.Snapshot != 0 {
		in.markAll(bySnapshot) // Those that the snapshot lacks may have rejections to end.
		in.want, in.newSnapshot = update.Services, true
		in.markAll(bySnapshot)
		return
	}
	for service, want := range update.Services {
		in.want[service] = want
		if want == nil {
			delete(in.want, service)
		}
	}
}

// Reread must be called before and after all nodes are read afresh.
func (in *Input) Reread() {
	if in.newSnapshot {
		in.markAll(bySnapshot)
	} else {
		in.markAll(byRepair)
	}
}

// Found takes in the outside edits that a read has shown.
func (s *State) Found(differences []catalog.Difference, now time.Time) {
	for _, difference := range differences {
		for _, stored := range []*catalog.Stored{difference.Before, difference.After} {
			if stored != nil {
				s.mark(stored.Service, byRepair)
			}
		}
		if difference.After == nil {
			s.vanished.count(difference.Before, now)
		}
	}
}

// Age ends the rejection of Services whose instances have stopped vanishing.
func (s *State) Age(now time.Time) {
	for _, service := range s.vanished.forgetOld(now) {
		s.mark(service, byRepair)
	}
}

// Committed takes in the outcome of a plan's two stages. It returns the Services
// that are done: right in Consul, or with their failing changes set aside.
func (s *State) Committed(p Plan, removals Stage, failures []Failure, now time.Time) (done []string) {
	left := retries{}
	for _, change := range slices.Concat(p.Writes.Waiting, removals.Waiting) {
		left.put(change, s.retries.of(change))
	}
	s.dirty = nil
	for _, failure := range failures {
		next := s.retries.after(failure, now)
		left.put(failure.Change, next)
		if service := failure.Subject().Service; next.firstConflict() {
			s.mark(service, p.Services[service])
		}
	}
	for service := range p.Services {
		delete(s.retries, service)
		if _, again := s.dirty[service]; !again {
			delete(s.emptied, service)
			done = append(done, service)
		}
	}
	maps.Copy(s.retries, left)
	slices.Sort(done)
	return done
}

// Problems returns why a Service is not fully synced.
func (s *State) Problems(service string) []desired.Problem {
	var described []desired.Problem
	if want := s.want[service]; want != nil {
		described = want.Problems
	}
	return slices.Concat(described, s.retries.problems(service), s.vanished.problems(service))
}

// mark keeps the first reason that a Service was given.
func (s *State) mark(service string, reason Reason) {
	if s.dirty == nil {
		s.dirty = map[string]Reason{}
	}
	if _, already := s.dirty[service]; !already {
		s.dirty[service] = reason
	}
}

func (in *Input) markAll(reason Reason) {
	for service := range in.want {
		in.mark(service, reason)
	}
	for service := range in.Stored.Services() {
		in.mark(service, reason)
	}
}
