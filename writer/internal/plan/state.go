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
	// snapshotAt is when the latest snapshot began to arrive. unjudged is set until the hold
	// has judged it, and again when adoption or the end of a refusal shows more of what it loses.
	snapshotAt time.Time
	unjudged   bool
	// corrected holds the Services whose refusal has ended during a hold, until that has judged them.
	corrected map[string]bool
	// staleAt is when the cluster last went stale, and askedAt when a snapshot was last asked for.
	staleAt, askedAt time.Time
	// onStale is the staleAction that the checks show.
	onStale record.StaleAction
	// drains are the record's, as last seen. ended are those that the checks still
	// show because no snapshot has come since endedAt.
	drains, ended record.Drains
	endedAt       time.Time

	// dirty holds the Services that need planning, each with the reason.
	dirty map[string]Reason
	// touched holds those of them that deltas have named since the last round.
	touched map[string]bool
	backlog backlog
	// emptied holds the Services that a delta left without instances, until that is written.
	emptied map[string]bool
	// wentBlank holds, by Service, the endpoints that may begin a grace at the next plan.
	wentBlank map[string]map[catalog.Key]bool

	held   hold
	graces graces
	// The inherited waits are those of earlier streams, until the first snapshot is judged.
	inheritedHold, inheritedGraces waits
	// waitsChanged is set while the record may differ from held, graces and the refusals.
	waitsChanged bool

	// overLimit says by how many instances each Service is cut short.
	overLimit map[string]int
	// outgoing counts, by Service, the instances that stay from before a handover.
	outgoing map[string]int
	// heirs holds, by Service, the other Services for which its outgoing instances wait.
	heirs    map[string][]string
	retries  retries
	vanished vanishings
}

// NewState returns the state of a stream that has said only hello, and so stored rec.
func NewState(adoption Adoption, rec record.Record) State {
	return State{
		Adoption: adoption, inheritedHold: waitsOf(rec.Held), inheritedGraces: waitsOf(rec.Blank),
		emptied: map[string]bool{}, overLimit: map[string]int{}, outgoing: map[string]int{}, heirs: map[string][]string{},
		retries: retries{}, vanished: vanishings{},
	}
}

// Described reports whether a complete snapshot has come.
func (s *State) Described() bool { return s.want != nil }

// Dirty reports whether any Service waits to be planned.
func (s *State) Dirty() bool { return len(s.dirty) > 0 }

// Unsettled reports whether a committed plan may have left something for the next to decide.
func (s *State) Unsettled() bool {
	return s.Adopting() || len(s.retries)+len(s.overLimit)+len(s.heirs) > 0
}

// Receive takes in snapshots and deltas. A delta is explicit, so it begins no hold.
func (in *Input) Receive(update desired.Update) {
	if in.touched == nil {
		in.touched = map[string]bool{}
	}
	for service := range update.Touched {
		in.touched[service] = true
		delete(in.dirty, service)
		in.mark(service, byDelta)
		released := in.held.follow(service, update.Services[service])
		in.waitsChanged = in.waitsChanged || released || in.Refuses(service) != update.Services[service].Refused()
		if in.mayJoinHold(service, update.Services[service]) {
			in.noteCorrected(service)
		}
		delete(in.emptied, service)
		if update.Services[service].Emptied() {
			in.emptied[service] = true
		}
	}
	for service, want := range update.Services {
		in.noteBlanks(service, newlyBlank(in.want[service], want))
	}
	if update.Snapshot != 0 {
		in.markAll(bySnapshot) // Those that the snapshot lacks may have rejections to end.
		in.want, in.snapshotAt, in.unjudged = update.Services, update.Taken, true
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

func (s *State) noteBlanks(service string, keys []catalog.Key) {
	for _, key := range keys {
		if s.wentBlank == nil {
			s.wentBlank = map[string]map[catalog.Key]bool{}
		}
		if s.wentBlank[service] == nil {
			s.wentBlank[service] = map[catalog.Key]bool{}
		}
		s.wentBlank[service][key] = true
	}
}

// Reread must be called before and after all nodes are read afresh.
func (in *Input) Reread() {
	in.waitsChanged = true // A restore of Consul may have taken the record back too.
	if in.unjudged {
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
	left, again := s.retries.next([]Stage{p.Writes, removals}, failures, now)
	s.dirty, s.touched = only(s.dirty, p.leavesOut), nil
	s.backlog.spent += p.size()
	if !p.Partial {
		s.backlog = backlog{}
	}
	for _, service := range again {
		s.mark(service, p.Services[service])
	}
	for service := range p.Services {
		delete(s.retries, service)
		delete(s.overLimit, service)
		delete(s.outgoing, service)
		delete(s.heirs, service)
		if _, again := s.dirty[service]; !again {
			delete(s.emptied, service)
			done = append(done, service)
		}
	}
	maps.Copy(s.retries, left)
	maps.Copy(s.overLimit, p.overLimit)
	maps.Copy(s.outgoing, p.outgoing)
	maps.Copy(s.heirs, p.heirs)
	slices.Sort(done)
	return done
}

// Problems returns why a Service is not fully synced.
func (in *Input) Problems(service string) []desired.Problem {
	var described []desired.Problem
	if want := in.want[service]; want != nil {
		described = want.Problems
	}
	return slices.Concat(described, in.graceProblems(service), in.limitProblems(service), in.retries.problems(service), in.vanished.problems(service))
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
