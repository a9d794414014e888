package oracle

import (
	"slices"
	"time"
)

// The checks in this file go by what the cluster had, whatever its watcher said.

// era is a state of a Service, which lasts until the next.
type era struct {
	began time.Time
	Want
	// alive addresses have a ready pod behind them.
	alive map[string]bool
}

// history is all that a Service has been, in order.
type history []era

// since returns the eras that ended at a moment or later.
func (h history) since(moment time.Time) history {
	for len(h) > 1 && h[1].began.Before(moment) {
		h = h[1:]
	}
	return h
}

// checkAbsence looks at a removal. The cluster must have lacked the instance at some
// time since it was read for the snapshot on which the writer acts.
func (c commit) checkAbsence(s *stored) {
	lacks := func(e era) bool {
		_, wanted := e.Instances[s.identity]
		return !wanted
	}
	read := c.stream.snapshots[0].read
	if !slices.ContainsFunc(c.history[s.owner].since(read), lacks) {
		c.violated(NoGap, "%v was removed, though the cluster has had it all through the %v since it was read for a snapshot", s, time.Since(read))
		return
	}
	// An instance that has only been blank since the last rest has its whole grace.
	eras := c.history[s.owner].since(c.settledAt)
	isGone := func(e era) bool {
		_, allowed := e.allows(s.identity)
		return !allowed
	}
	first := slices.IndexFunc(eras, lacks)
	if first < 0 || slices.ContainsFunc(eras, isGone) {
		return
	}
	if blank := time.Since(eras[first].began); blank < c.stream.hello.GetAddressGrace().AsDuration() {
		c.violated(Grace, "%v was removed %v after its address went blank", s, blank)
	}
}

// rank orders statuses from worst to best. No instance or no check ranks as critical.
func rank(s *stored) int {
	if s == nil {
		return 0
	}
	return map[string]int{"warning": 1, "passing": 2}[s.check.Status]
}

// checkImprovement looks at a write. A check may improve only if its endpoint has
// been ready at some time since the cluster was read, and the stream says so too.
func (c commit) checkImprovement(change change) {
	s := change.after
	if rank(s) <= rank(change.before) {
		return
	}
	// The write of a check cannot be guarded against an outsider's edit of its instance's port.
	unguarded := c.edited[s.owner] && change.before != nil && change.before.identity == s.identity
	if c.stream == nil || !unguarded && !c.stream.anyLive(s.owner.Name, func(want Want) bool { return want.readyAt(s.identity) }) {
		c.violated(Health, "%v improved, and no stream says that its endpoint is ready", s)
		return
	}
	read := c.stream.snapshots[0].read
	if change.before != nil && change.before.markedStale() && !c.disturbed(s.owner) {
		read = c.stream.readSinceStale()
	}
	if !slices.ContainsFunc(c.history[s.owner].since(read), func(e era) bool { return e.alive[s.identity.Address] }) {
		c.violated(Health, "%v improved, though its endpoint has been dead all through the %v since the cluster was read", s, time.Since(read))
	}
}

// readSinceStale returns the oldest reading on which a stale status may end: that of
// a snapshot from after the cluster went stale. Without one, only the present counts.
func (s *Stream) readSinceStale() time.Time {
	for _, snapshot := range s.snapshots {
		if !snapshot.arrived.Before(s.cluster().staleAt) {
			return snapshot.read
		}
	}
	return time.Now()
}
