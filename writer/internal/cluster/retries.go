package cluster

import (
	"errors"
	"maps"
	"slices"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/plan"
)

// retriesPerRound keeps changes that fail from delaying those that don't.
const retriesPerRound = 128

var retryBackoff = backoff.Schedule{First: time.Second, Last: time.Minute}

// retries holds, by Service, the changes that are set aside. It does not queue
// them: each round plans afresh and looks its changes up here.
type retries map[string]*setAside

type setAside struct {
	changes map[changeID]retry
	due     time.Time // the earliest among changes
}

// changeID is equal for changes that would fail for the same reason.
type changeID struct {
	kind     rollcallv1.ChangeKind
	node, id string
	digest   catalog.Digest
}

func idOf(change plan.Change) changeID {
	id := changeID{kind: change.Kind, id: change.Subject().ID, digest: change.Subject().Digest}
	if change.Old != nil {
		id.node = change.Old.Node
	}
	return id
}

type retry struct {
	err      error
	failures int
	due      time.Time
}

// surprise reports a first conflict. That is no fault of the change: the node
// needs reading again, and the Service planning again, at once.
func (r retry) surprise() bool { return r.failures == 1 && errors.Is(r.err, consul.ErrConflict) }

// due returns enough Services with changes that are due to fill a round.
func (r retries) due(now time.Time) []string {
	var services []string
	room := retriesPerRound
	for service, aside := range r {
		if room > 0 && !aside.due.After(now) {
			services = append(services, service)
			room -= len(aside.changes)
		}
	}
	return services
}

func (r retries) nextDue() (due time.Time) {
	for _, aside := range r {
		due = earliest(due, aside.due)
	}
	return due
}

func (r retries) problems(service string) []desired.Problem {
	if r[service] == nil {
		return nil
	}
	message := ""
	for _, retry := range r[service].changes {
		text := retry.err.Error()
		if errors.Is(retry.err, consul.ErrConflict) {
			text += "; either something else keeps writing it, or the writer's token cannot read it"
		}
		if message == "" || text < message {
			message = text
		}
	}
	return []desired.Problem{{Reason: rollcallv1.RejectionReason_REJECTION_REASON_CONSUL, Message: message}}
}

// replace keeps what a round has left of a Service, and forgets the changes that
// succeeded or are no longer planned.
func (r retries) replace(service string, a *attempt) {
	if r[service] = a.after[service]; r[service] == nil {
		delete(r, service)
	}
}

// attempt is one round's use of retries.
type attempt struct {
	now           time.Time
	room          int
	before, after retries
	suspects      map[string]struct{}
	surprises     map[string]bool
	lacking       map[string]bool
}

func (r retries) attempt(now time.Time) *attempt {
	return &attempt{
		now: now, room: retriesPerRound, before: r, after: retries{},
		suspects: map[string]struct{}{}, surprises: map[string]bool{}, lacking: map[string]bool{},
	}
}

func (a *attempt) past(change plan.Change) retry {
	if aside := a.before[change.Subject().Service]; aside != nil {
		return aside.changes[idOf(change)]
	}
	return retry{}
}

// divide returns the changes to try now, and leaves the others aside.
func (a *attempt) divide(changes []plan.Change) (fresh, again []plan.Change) {
	fresh = changes[:0]
	for _, change := range changes {
		switch past := a.past(change); {
		case past.failures == 0 || past.surprise():
			fresh = append(fresh, change)
		case a.room > 0 && !past.due.After(a.now):
			a.room--
			again = append(again, change)
		default:
			a.keep(change, past)
		}
	}
	return fresh, again
}

func (a *attempt) failed(failures []plan.Failure) {
	for _, failure := range failures {
		next := retry{err: failure.Err, failures: a.past(failure.Change).failures + 1}
		next.due = time.Now().Add(retryBackoff.Delay(next.failures))
		if subject := failure.Subject(); errors.Is(failure.Err, consul.ErrConflict) {
			a.suspects[subject.Node] = struct{}{}
			a.surprises[subject.Service] = a.surprises[subject.Service] || next.surprise()
		}
		a.keep(failure.Change, next)
	}
}

func (a *attempt) keep(change plan.Change, r retry) {
	service := change.Subject().Service
	if a.after[service] == nil {
		a.after[service] = &setAside{changes: map[changeID]retry{}}
	}
	aside := a.after[service]
	aside.changes[idOf(change)], aside.due = r, earliest(aside.due, r.due)
	a.lacking[service] = a.lacking[service] || change.Kind == plan.Add
}

func (a *attempt) surprised(service string) bool      { return a.surprises[service] }
func (a *attempt) lacksAdditions(service string) bool { return a.lacking[service] }
func (a *attempt) suspectNodes() []string             { return slices.Sorted(maps.Keys(a.suspects)) }
