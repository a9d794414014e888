package plan

import "time"

// outdated reports whether the watcher's view has been in doubt since its last
// snapshot. A renewal says that the view is current again, but only the snapshot
// that follows says what has changed meanwhile.
func (in *Input) outdated() bool {
	return in.snapshotAt.Before(in.staleAt) || in.snapshotAt.Before(in.Doubted)
}

// tendMarks has the checks follow the lease and the drains. They keep a stale or
// drained status until they can be set from a current snapshot.
func (in *Input) tendMarks() {
	in.tendDrains()
	if action := staleAction(in.Record); action != in.onStale && (action != "" || !in.outdated()) {
		in.onStale = action
		in.markAll(byLease)
	}
}

// tendRequest asks for a snapshot if a decision waits for one, and returns when to
// look again. A watcher that is not renewing has none to give.
func (in *Input) tendRequest() (deadline time.Time) {
	if in.Record.Stale() || in.Renewed.Before(in.Doubted) {
		return time.Time{}
	}
	hold, grace := in.holdDeadline(), in.graceDeadline()
	isDue := func(t time.Time) bool { return !t.IsZero() && !in.Now.Before(t) }
	overdue := isDue(grace) || len(in.outgoing) > 0 && isDue(in.Record.Handover.Since.Add(in.ReapHold))
	if needed := isDue(hold) || in.Undraining() || in.outdated() && (in.onStale != "" || overdue); needed && in.Asked().IsZero() {
		in.askedAt = in.Now
	}
	if isDue(hold) {
		hold = time.Time{}
	}
	if isDue(grace) {
		grace = in.Now.Add(renewalPoll)
	}
	return earliest(hold, grace)
}

// Asked returns since when a snapshot has been wanted of the watcher, or zero.
func (s *State) Asked() time.Time {
	if s.askedAt.After(s.snapshotAt) {
		return s.askedAt
	}
	return time.Time{}
}
