package imports

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/writer/internal/consul"
)

const (
	probeEvery = time.Second
	// sweepAnyway is for changes that move no index that a probe sees, such as to a token.
	sweepAnyway = 5 * time.Minute
	// minRest is the shortest pause worth a timer. A sweep saves up shorter ones.
	minRest = 25 * time.Millisecond
)

// watch finds out when topics must be read again.
type watch struct {
	hub  *Hub
	stop context.CancelFunc
	// probed is closed when the first probe has succeeded.
	probed  chan struct{}
	changed chan struct{}

	// The hub's lock guards the rest. The catalog did not change between quietSince
	// and probedAt.
	quietSince, probedAt time.Time
	err                  error // of the last probe
}

var errNoAnswer = errors.New("it is too slow to answer, or limits the rate of reads")

func (h *Hub) startWatch() *watch {
	w := &watch{hub: h, probed: make(chan struct{}), changed: make(chan struct{}, 1), probedAt: time.Now(), err: errNoAnswer}
	first := sync.OnceFunc(func() { close(w.probed) })
	w.stop = h.start(func(ctx context.Context) { w.probe(ctx, first) }, w.sweep, w.followCriticalChecks)
	return w
}

// vouchesFor reports whether a topic's state was still true at a time or after it.
// The caller holds the hub's lock.
func (w *watch) vouchesFor(t *topic, at time.Time) bool {
	return t.state != nil && (!t.readAt.Before(at) || !t.readAt.Before(w.quietSince) && !w.probedAt.Before(at))
}

// probe asks again and again whether anything in the catalog has changed.
func (w *watch) probe(ctx context.Context, onAnswer func()) {
	var last *consul.Stamp
	for ok := true; ok; ok = backoff.Sleep(ctx, probeEvery) {
		began := time.Now()
		stamp, err := w.hub.consul.ProbeForImports(ctx)
		if err != nil {
			w.noteFailure(err)
			if last != nil {
				last = &consul.Stamp{} // A restore during the outage may have led to the same stamp.
			}
			continue
		}
		w.noteProbe(began, last == nil || stamp != *last)
		if last != nil && stamp != *last {
			signal(w.changed)
		}
		last = &stamp
		onAnswer()
	}
}

func (w *watch) noteFailure(err error) {
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	w.err = err
}

func (w *watch) noteProbe(began time.Time, changed bool) {
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	w.probedAt, w.err = began, errNoAnswer
	if changed {
		w.quietSince = time.Now()
		if list := w.hub.topics[listOfNames]; list != nil {
			list.poke()
		}
	}
	for s := range w.hub.subscribers {
		if len(s.dirty) > 0 {
			signal(s.wake)
		}
	}
}

// sweep has every name read after a change. The order is always the same, so while
// changes go on, no name waits for longer than one sweep takes.
func (w *watch) sweep(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.changed:
		case <-time.After(sweepAnyway):
			w.hub.pokeWhere(func(t *topic) bool { return t.name == listOfNames })
		}
		due := time.Now()
		for _, name := range w.hub.names() {
			due = due.Add(w.hub.pokeName(name))
			if rest := time.Until(due); rest > minRest && !backoff.Sleep(ctx, rest) {
				return
			}
		}
	}
}

func (h *Hub) names() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(h.topics)), func(name string) bool { return name == listOfNames })
}

// pokeName has a name read, and returns the rest that this calls for.
func (h *Hub) pokeName(name string) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := h.topics[name]
	if t == nil {
		return 0
	}
	t.poke()
	if t.state == nil {
		return restPerRead
	}
	return t.restAfter(t.state)
}

// pokeWhere has topics read ahead of those that wait for their turn.
func (h *Hub) pokeWhere(matches func(*topic) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, t := range h.topics {
		if matches(t) {
			signal(t.urgent)
			t.poke()
		}
	}
}

// followCriticalChecks pokes the names whose checks, or whose nodes' checks, have
// become or ceased to be critical. What it misses, the next sweep finds.
func (w *watch) followCriticalChecks(ctx context.Context) {
	var (
		index uint64
		last  map[consul.CheckKey]bool
	)
	for rest := time.Duration(0); backoff.Sleep(ctx, rest); {
		checks, next, err := w.hub.consul.CriticalChecks(ctx, index)
		if err != nil || next < index { // A restore sends indexes backwards.
			index, rest = 0, probeEvery
			continue
		}
		critical := make(map[consul.CheckKey]bool, len(checks))
		for _, check := range checks {
			critical[check] = true
		}
		if last != nil {
			w.hub.pokeWhere(affectedBy(last, critical))
		}
		index, last, rest = max(next, 1), critical, restFor(len(checks))
	}
}

// affectedBy matches the topics for which two sets of critical checks differ.
func affectedBy(before, after map[consul.CheckKey]bool) func(*topic) bool {
	names, nodes := map[string]bool{}, map[string]bool{}
	for _, checks := range []map[consul.CheckKey]bool{before, after} {
		for check := range checks {
			switch {
			case before[check] == after[check]:
			case check.ServiceID == "":
				nodes[strings.ToLower(check.Node)] = true
			case check.ServiceName != "":
				names[strings.ToLower(check.ServiceName)] = true
			}
		}
	}
	return func(t *topic) bool {
		return names[t.name] || len(nodes) > 0 && t.state != nil && t.state.hasInstanceOn(nodes)
	}
}
