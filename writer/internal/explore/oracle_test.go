package explore

import (
	"slices"
	"strings"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// The oracle works out from the world's history why each instance must stay. It calls no code of the writer.

type reason = rollcallv1.KeptReason

const (
	notKept    = rollcallv1.KeptReason_KEPT_REASON_UNSPECIFIED
	refused    = rollcallv1.KeptReason_KEPT_REASON_REFUSED
	leftover   = rollcallv1.KeptReason_KEPT_REASON_LEFTOVER
	blank      = rollcallv1.KeptReason_KEPT_REASON_BLANK
	unreplaced = rollcallv1.KeptReason_KEPT_REASON_UNREPLACED
	held       = rollcallv1.KeptReason_KEPT_REASON_HELD
)

type oracle struct {
	// told is what this stream has said of the cluster, if described is set.
	told      cluster
	described bool
	// deleted says which Services a delta on this stream has deleted.
	deleted [2]bool
	// adopted is set from the first snapshot on.
	adopted                bool
	snapshotAt, handoverAt time.Time
	// A drain and a stale lease show in the checks until the first snapshot after their end.
	drained, drainShown [2]bool
	staleShown          bool
	losses              [2][2]loss // by Service and Consul name

	// refused and calls follow from told and the catalog.
	refused [2]bool
	calls   [2][]call
}

// notes are the oracle's on one instance.
type notes struct {
	owner int
	// early is set if the peer wrote the instance before adoption began, and old if it is from before a handover.
	early, old bool
	// overruled is set if a rule that no reap ends has kept the instance since it was reaped.
	reaped, overruled bool
	blank, unreplaced wait
	// kept is why the instance must stay, and until when.
	kept  reason
	until time.Time
}

// wait is zero while its cause is absent.
type wait struct {
	since time.Time
	over  bool
}

// follow reports whether the wait keeps its instance. It ends only while the watcher vouches for its view.
func (w *wait) follow(s *state, cause bool, since time.Time, lasts time.Duration) bool {
	if !cause {
		*w = wait{}
		return false
	}
	if w.since.IsZero() {
		w.since = since
	}
	w.over = w.over || s.link == current && !s.now.Before(w.since.Add(lasts))
	return !w.over
}

func (s *state) noteHello() {
	o := &s.oracle
	o.told, o.described, o.deleted, o.staleShown, o.drainShown = cluster{}, false, [2]bool{}, false, o.drained
	o.forgetDeltas()
	for n := range s.catalog.instances {
		s.forgetReap(&s.catalog.instances[n])
	}
}

// forgetReap is for a reap that has not been carried out. It has still ended the hold, if it
// took all that the Service has under the name.
func (s *state) forgetReap(i *instance) {
	spared := func(other instance) bool { return other.owner == i.owner && other.name == i.name && !other.reaped }
	if i.owner != nobody && !slices.ContainsFunc(s.catalog.instances, spared) {
		l := &s.oracle.losses[i.owner][i.name]
		l.heldSince, l.counted = time.Time{}, false
	}
	i.reaped, i.overruled = false, false
}

func (s *state) noteHandover() {
	s.oracle.handoverAt, s.oracle.losses = s.now, [2][2]loss{}
	for n := range s.catalog.instances {
		i := &s.catalog.instances[n]
		i.old, i.blank, i.unreplaced = !i.peer, wait{}, wait{}
	}
}

func (s *state) noteSnapshot() {
	o := &s.oracle
	for n := range s.catalog.instances {
		i := &s.catalog.instances[n]
		i.early = i.early || !o.adopted
	}
	o.told, o.described, o.adopted, o.snapshotAt = s.truth.visible(), true, true, s.now
	o.staleShown, o.drainShown = false, o.drained
	for id, told := range o.told {
		o.deleted[id] = o.deleted[id] && told == service{}
	}
	s.judge()
}

func (s *state) noteDelta(id int, after service) {
	o := &s.oracle
	o.noteAsked(id, o.told[id], after)
	o.told[id], o.deleted[id] = after, !after.exists
	s.judge()
}

func (s *state) noteDrain(whole bool) {
	o := &s.oracle
	o.drained = [2]bool{a: true, b: whole}
	o.drainShown = [2]bool{a: true, b: whole || o.drainShown[b]}
	s.judge()
}

// judge brings the notes up to date, after any news or write.
func (s *state) judge() {
	o, instances := &s.oracle, s.catalog.instances
	if !o.described {
		return
	}
	for id, told := range o.told {
		o.calls[id], o.refused[id] = told.calls(id), told.frozen || told.exists && !told.described()
	}
	for n := range instances {
		if i := &instances[n]; i.peer {
			givenUp := i.owner != nobody && o.givesUp(i)
			i.owner = s.ownerOf(i)
			i.reaped = i.reaped || givenUp && i.owner == nobody
		}
	}
	for _, i := range instances { // A guess must change no name or port that is stored.
		if i.owner != nobody && o.told[i.owner].typo == badPort {
			if told := o.told[i.owner]; i.name != told.name || !told.lists(i.port) {
				o.refused[i.owner], o.calls[i.owner] = true, nil
			}
		}
	}
	s.followLosses()
	for n := range instances {
		i := &instances[n]
		wasKept := i.kept != notKept
		i.kept, i.until = s.whyKept(i)
		if _, called := s.callFor(i); called && i.kept == notKept {
			i.old, i.reaped, i.unreplaced = false, false, wait{}
		}
		i.overruled = i.reaped && (i.overruled || i.kept != notKept)
		if wasKept && i.kept == notKept {
			s.step.released++
		}
	}
	s.step.crowded = s.step.crowded || s.crowded()
}

// givesUp reports whether an instance of the peer is not to outlive its Service as a leftover: a delta has
// deleted the Service, or had asked for the instance's removal before a snapshot lacked the Service.
func (o *oracle) givesUp(i *instance) bool {
	return o.told[i.owner] == service{} && (o.deleted[i.owner] || i.kept == notKept && o.losses[i.owner][i.name].asked)
}

// callFor returns the call that an instance answers.
func (s *state) callFor(i *instance) (_ call, called bool) {
	if i.owner != nobody {
		for _, c := range s.oracle.calls[i.owner] {
			if c.endpoint == i.endpoint {
				return c, true
			}
		}
	}
	return call{}, false
}

// ownerOf gives an instance of the peer to the Service that it copies or, if it was there before adoption, whose name it has.
func (s *state) ownerOf(i *instance) int {
	owner, namespace := nobody, i.registration.Meta["external-k8s-ns"]
	for id, told := range s.oracle.told {
		switch {
		case s.namespaces[id] != namespace || !told.exists || told.typo == badName || told.name != i.name:
		case slices.ContainsFunc(s.oracle.calls[id], func(c call) bool { return c.endpoint == i.endpoint }):
			return id
		case !i.early:
		case !told.described() && (owner == nobody || s.oracle.told[owner].described()), owner == nobody && !s.nameless(namespace):
			owner = id
		}
	}
	return owner
}

// nameless reports whether a namespace has a refused Service that may have any Consul name.
func (s *state) nameless(namespace string) bool {
	for id, told := range s.oracle.told {
		if s.namespaces[id] == namespace && (told.frozen || told.typo == badName) {
			return true
		}
	}
	return false
}

func (s *state) whyKept(i *instance) (_ reason, until time.Time) {
	o := &s.oracle
	if i.owner == nobody {
		i.blank, i.unreplaced = wait{}, wait{}
		switch {
		case s.nameless(i.registration.Meta["external-k8s-ns"]):
			return refused, time.Time{}
		case i.reaped:
			return notKept, time.Time{}
		}
		return leftover, time.Time{}
	}
	told := o.told[i.owner]
	hasName := !o.refused[i.owner] && told.hasEndpoints() && told.name == i.name
	hasHost := i.kind != atNodes || told.podOn(i.host) != absent
	isBlank := i.blank.follow(s, hasName && told.blank && i.kind == told.kind && i.port == told.port(i.kind) && hasHost, s.now, addressGrace)

	leaving, since := hasName && !told.has(i.kind), s.now
	if i.old {
		c, _ := s.callFor(i)
		leaving, since = !c.ready, o.handoverAt
	}
	isUnreplaced := i.unreplaced.follow(s, leaving && !i.reaped && !s.replaced(i), since, reapHold)

	switch l := o.losses[i.owner][i.name]; {
	case o.refused[i.owner]:
		return refused, time.Time{}
	case isBlank:
		return blank, i.blank.since.Add(addressGrace)
	case isUnreplaced:
		return unreplaced, i.unreplaced.since.Add(reapHold)
	case o.holds(l) && !i.reaped:
		return held, l.heldSince.Add(reapHold)
	}
	return notKept, time.Time{}
}

// replaced reports whether a ready endpoint serves an instance's name in Consul, and is no more drained.
func (s *state) replaced(i *instance) bool {
	for n := range s.catalog.instances {
		other := &s.catalog.instances[n]
		if c, _ := s.callFor(other); c.ready && other.name == i.name && c.address == other.registration.Address &&
			!strings.HasPrefix(other.check.Output, "Not ready") &&
			other.health() == s.ifReady(other.owner) && other.health() <= s.ifReady(i.owner) {
			return true
		}
	}
	return false
}

// ifReady returns the health of a Service's ready endpoints.
func (s *state) ifReady(id int) health {
	switch {
	case s.oracle.drainShown[id], s.oracle.staleShown && s.onStale == "critical":
		return critical
	case s.oracle.staleShown && s.onStale == "warning":
		return warning
	}
	return passing
}

// fate says what the writer has been told of the endpoint behind an instance.
func (s *state) fate(i *instance) (alive, known bool) {
	if i.old || i.owner == nobody || !s.oracle.described {
		return false, false
	}
	told := s.oracle.told[i.owner]
	switch {
	case !told.exists:
		return false, s.oracle.deleted[i.owner]
	case i.kind == atNodes:
		return told.podOn(i.host) == ready, true
	case i.kind != atPods:
		return told.anyReady(), true
	}
	for n, p := range told.pods {
		alive = alive || p == ready && told.podAddress(i.owner, n) == i.host
	}
	return alive, true
}
