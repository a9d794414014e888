// Package round puts changes in order: all writes before any removal, small changes ahead
// of bulk work, and failures aside. It is pure.
package round

import (
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/limit"
	"github.com/rollcall/rollcall/writer/internal/plan"
)

// Input is the cluster for which a round is planned.
type Input struct {
	Now     time.Time
	Planner plan.Planner
	Limit   limit.Limit
	Names   plan.Names
	Target  func(service string) plan.Target
}

// Round makes some Services right. Its caller commits Writes and then what Removals returns, or both as Whole.
type Round struct {
	// Services are those that were planned, each with the reason to log.
	Services map[string]plan.Reason
	Writes   Stage
	// PauseAfter, unless 0, is how many changes must be committed before the caller may stop for news.
	PauseAfter int

	in        Input
	retries   retries
	removals  []removals
	overLimit map[string]int
	// partial is set if bulk work is left for the next round. wholeSize is then the size of both.
	partial   bool
	wholeSize int
}

// removals are those of one Service.
type removals struct {
	service  string
	changes  []plan.Change
	evidence func(*catalog.Stored) plan.Evidence
}

// Outcome is what has become of a round.
type Outcome struct {
	// Removals is what Round.Removals returned, and Failures the changes of both stages that Consul refused.
	Removals Stage
	Failures []plan.Failure
	// Interrupted is set if the round paused for news or met an error, after Committed changes.
	Interrupted bool
	Committed   int
}

func newRound(in Input, services map[string]plan.Reason, failed retries) *Round {
	r := &Round{Services: services, in: in, retries: failed}
	targets := make([]plan.Target, 0, len(services))
	for _, service := range slices.Sorted(maps.Keys(services)) {
		targets = append(targets, in.Target(service))
	}
	r.overLimit = in.Limit.Apply(targets)
	var all []plan.Change
	for _, t := range targets {
		writes, removed := in.Planner.Service(t)
		all = append(all, plan.Because(services[t.Service], writes)...)
		if len(removed) > 0 {
			r.removals = append(r.removals, removals{t.Service, plan.Because(services[t.Service], removed), t.Evidence})
		}
	}
	if len(all) > bulk { // What takes an instance out of service goes first.
		all = worseningFirst(all)
	}
	r.Writes = failed.divide(all, nil, in.Now)
	return r
}

func worseningFirst(changes []plan.Change) []plan.Change {
	worsens := func(c plan.Change) bool { return c.Old != nil && c.New.Check.Proto() > c.Old.Check.Proto() }
	var first []plan.Change
	for _, change := range changes {
		if worsens(change) {
			first = append(first, change)
		}
	}
	if len(first) == 0 {
		return changes
	}
	return append(first, slices.DeleteFunc(changes, worsens)...)
}

// IsBulk reports whether the round is long enough to keep an order waiting.
func (r *Round) IsBulk() bool { return r.size() > bulk }

// Removals returns the round's second stage, given the writes that failed. No instance is removed before
// the additions of its Service and of its Consul name are in Consul. Until then its check follows the
// evidence.
func (r *Round) Removals(failures []plan.Failure) Stage {
	outdated := map[string]bool{}
	missing := slices.Clone(r.Writes.Waiting)
	for _, failure := range failures {
		missing = append(missing, failure.Change)
		if r.retries.after(failure, r.in.Now).firstConflict() {
			outdated[failure.Subject().Service] = true
		}
	}
	awaited := plan.AdditionsIn(missing)
	var changes []plan.Change
	var unfinished []string
	for _, of := range r.removals {
		if outdated[of.service] { // It is planned again at once.
			continue
		}
		var waiting []*catalog.Stored
		for _, change := range of.changes {
			if awaited.Replace(change.Old) {
				waiting = append(waiting, change.Old)
			} else {
				changes = append(changes, change)
			}
		}
		if len(waiting) > 0 {
			changes = append(changes, plan.Because(r.Services[of.service], r.in.Planner.Follow(waiting, of.evidence))...)
			unfinished = append(unfinished, of.service)
		}
	}
	stage := r.retries.divide(changes, failures, r.in.Now)
	stage.postponed = unfinished
	return stage
}

// Whole returns the changes of both stages, and the second stage, if one transaction may stand in for the
// two. It returns nil for bulk work, for a round with only one stage, and while any write has failed before.
func (r *Round) Whole() ([]plan.Change, Stage) {
	if r.IsBulk() || len(r.Writes.Fresh) == 0 || len(r.removals) == 0 || len(r.Writes.Retried)+len(r.Writes.Waiting) > 0 {
		return nil, Stage{}
	}
	removals := r.Removals(nil)
	if len(removals.Retried) > 0 {
		return nil, Stage{}
	}
	return slices.Concat(r.Writes.Fresh, removals.Fresh), removals
}

// Changing returns the Services for which the round may have written anything.
func (r *Round) Changing(outcome Outcome) map[string]bool {
	services := map[string]bool{}
	for _, changes := range [][]plan.Change{r.Writes.Fresh, r.Writes.Retried, outcome.Removals.Fresh, outcome.Removals.Retried} {
		for _, change := range changes {
			services[change.Subject().Service] = true
		}
	}
	return services
}

// counts returns how many changes each Service has, apart from writes that have failed before.
func (r *Round) counts() map[string]int {
	counts := map[string]int{}
	for _, change := range r.Writes.Fresh {
		counts[change.Subject().Service]++
	}
	for _, of := range r.removals {
		counts[of.service] += len(of.changes)
	}
	return counts
}

func (r *Round) size() int {
	size := len(r.Writes.Fresh)
	for _, of := range r.removals {
		size += len(of.changes)
	}
	return size
}
