package imports

import (
	"context"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/writer/internal/consul"
)

// listOfNames is the topic of the list of names. No valid name is empty.
const listOfNames = ""

// The pace of reading. Each read is followed by a rest that grows with its answer,
// and is about eight times the work that the answer cost Consul. A sweep through 2,000
// names of 10 instances then takes 8.8 s, and with the probe's second stays within 10 s.
const (
	restPerRead     = 2200 * time.Microsecond
	restPerInstance = 220 * time.Microsecond
	// restPerList is long because Consul scans every instance for the list of names.
	restPerList = time.Second
)

// readTimeout includes the wait for a connection, and for a rate limit to pass.
const readTimeout = 30 * time.Second

var rereadBackoff = backoff.Schedule{First: 250 * time.Millisecond, Last: 10 * time.Second}

// topic is one Consul name, or the list of names. It has a goroutine that reads it
// whenever it is poked.
type topic struct {
	name  string
	poked chan struct{}
	stop  context.CancelFunc

	// The hub's lock guards the rest.
	subscribers map[*Subscriber]struct{}
	state       *state // nil until the first read has ended
	// readAt is when the last read began.
	readAt time.Time
}

func (h *Hub) startTopic(name string) *topic {
	t := &topic{name: name, poked: make(chan struct{}, 1), subscribers: map[*Subscriber]struct{}{}}
	probed := h.watch.probed
	t.stop = h.start(func(ctx context.Context) {
		// A read from before the first probe would have to be repeated after it.
		select {
		case <-probed:
			h.follow(ctx, t)
		case <-ctx.Done():
		}
	})
	return t
}

func (t *topic) poke() { signal(t.poked) }

func signal(slot chan struct{}) {
	select {
	case slot <- struct{}{}:
	default:
	}
}

// restAfter returns how long to leave Consul alone after a read of the topic.
func (t *topic) restAfter(s *state) time.Duration {
	if t.name == listOfNames {
		return restPerList + restFor(len(s.tags))
	}
	return restFor(len(s.instances))
}

func restFor(rows int) time.Duration { return restPerRead + time.Duration(rows)*restPerInstance }

// follow reads a topic at once, whenever it is poked, and again and again while its
// state is in doubt: mending a token changes nothing that a probe could see.
func (h *Hub) follow(ctx context.Context, t *topic) {
	var last *state
	for doubts := 0; ; {
		began := time.Now()
		next := h.read(ctx, t.name, last)
		if ctx.Err() != nil {
			return
		}
		if last == nil || !next.equal(last) {
			last = next
		}
		h.publish(t, last, began)
		var retry <-chan time.Time
		if last.doubt == nil {
			doubts = 0
		} else {
			doubts++
			retry = time.After(rereadBackoff.Delay(doubts))
		}
		backoff.Sleep(ctx, t.restAfter(last))
		select {
		case <-ctx.Done():
			return
		case <-t.poked:
		case <-retry:
		}
	}
}

// read returns a topic's next state. If the read fails, that is the last one, doubted.
func (h *Hub) read(ctx context.Context, name string, last *state) *state {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	next, visibility, err := h.ask(ctx, name)
	whole := visibility != consul.Filtered
	// ACLs can make an answer lose something, but never gain.
	if err == nil && visibility == consul.Unstated && (last == nil || last.doubt != nil || !next.covers(last)) {
		whole, err = h.consul.MayRead(ctx, name)
	}
	switch {
	case err != nil:
		return last.withDoubt(unreadable, fmt.Sprintf("the writer cannot read Consul: %v", err))
	case !whole:
		return next.withDoubt(filtered, "Consul's ACLs may be hiding a part, so nothing is removed; the writer's token needs "+consul.ImportRights)
	}
	return next
}

func (h *Hub) ask(ctx context.Context, name string) (*state, consul.Visibility, error) {
	if name == listOfNames {
		tags, visibility, err := h.consul.Names(ctx)
		return stateOfNames(tags), visibility, err
	}
	members, visibility, err := h.consul.Members(ctx, name)
	return stateOfMembers(members), visibility, err
}

// publish wakes the subscribers for whom a read is news.
func (h *Hub) publish(t *topic, next *state, began time.Time) {
	h.metrics.reads[next.doubt.GetReason()].Inc()
	h.mu.Lock()
	defer h.mu.Unlock()
	changed := t.state != next
	t.state, t.readAt = next, began
	for s := range t.subscribers {
		if changed || s.awaits(t) {
			s.mark(t.name)
		}
	}
	if next.doubt != nil && h.logged.First(next.doubt.GetReason().String()) {
		h.log.Warn("an imported name may be out of date; others with the same fault are not logged", "name", t.name, "cause", next.doubt.GetMessage())
	}
}
