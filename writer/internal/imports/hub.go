// Package imports reads Consul for the clusters that import from it. A name is read
// once, however many clusters subscribe to it.
//
// Each name has its own blocking read, as far as the connections allow: every name over HTTP/2, and about
// a hundred over plain HTTP. The other names take turns in a sweep. A watch also asks every second whether
// the catalog has changed, or has gone back in a restore or a wipe.
package imports

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/internal/logonce"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/contain"
)

// maxBlindness is how long the hub may fail to probe Consul before its subscribers
// should try another writer.
const maxBlindness = 10 * time.Second

// idleWakesPerSecond is half the pace of a sweep.
const idleWakesPerSecond = 200

// Hub has the topics that anyone subscribes to. It reads no name while there are none.
type Hub struct {
	consul  *consul.Client
	log     *slog.Logger
	metrics hubMetrics
	speller *speller
	// turns has a value for each read in progress that is not urgent. It leaves one
	// connection free, so that a change of health waits behind no sweep, and behind no
	// other cluster's thousands of first reads.
	turns     chan struct{}
	idleWakes *rate.Limiter
	// allAllowedAt is shared by the readers.
	allAllowedAt atomic.Int64

	mu          sync.Mutex
	topics      map[string]*topic
	subscribers map[*Subscriber]struct{}
	// watch is nil while uses is 0. Each topic and each call of Watch is one use.
	watch  *watch
	uses   int
	logged logonce.Causes
	// epoch counts the times that Consul has gone back, last at wentBackAt. highest is the
	// highest index since then. They outlast the watch.
	epoch      int
	wentBackAt time.Time
	highest    uint64
}

// NewHub registers the metrics of imports, unless registerer is nil.
func NewHub(client *consul.Client, log *slog.Logger, registerer prometheus.Registerer) *Hub {
	return &Hub{
		consul: client, log: log, metrics: newMetrics(registerer), turns: make(chan struct{}, consul.ImportReads-1),
		speller:   &speller{consul: client, turn: make(chan struct{}, 1)},
		idleWakes: rate.NewLimiter(idleWakesPerSecond, idleWakesPerSecond), topics: map[string]*topic{}, subscribers: map[*Subscriber]struct{}{},
	}
}

// Err returns why the hub cannot vouch for what it has told its subscribers, or nil.
func (h *Hub) Err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if w := h.watch; w != nil && time.Since(w.probedAt) > maxBlindness {
		return fmt.Errorf("the writer has not been able to read Consul for %v: %w", maxBlindness, w.err)
	}
	return nil
}

// join adds a subscriber to a topic, and starts to read it if it is new. The caller
// holds the lock.
func (h *Hub) join(s *Subscriber, name string) *topic {
	t := h.topics[name]
	if t == nil {
		h.useWatch()
		t = h.startTopic(name)
		h.topics[name] = t
		h.metrics.topics.Inc()
	}
	t.subscribers[s] = struct{}{}
	return t
}

// leave undoes join. The caller holds the lock.
func (h *Hub) leave(s *Subscriber, t *topic) {
	delete(t.subscribers, s)
	if len(t.subscribers) > 0 {
		return
	}
	t.stop()
	delete(h.topics, t.name)
	h.metrics.topics.Dec()
	if len(h.topics) == 0 {
		h.logged.Reset()
	}
	h.releaseWatch()
}

// Watch looks out for a restore of Consul until stop is called, even with no topic. A watcher that
// restarts during a hold may connect to a writer that has served no import, and must still learn of the
// restore.
func (h *Hub) Watch() (stop func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.useWatch()
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.releaseWatch()
	}
}

func (h *Hub) useWatch() {
	h.uses++
	if h.uses == 1 {
		h.watch = h.startWatch()
	}
}

func (h *Hub) releaseWatch() {
	h.uses--
	if h.uses == 0 {
		h.watch.stop()
		h.watch = nil
	}
}

// start runs work until it is stopped. After a panic it runs it again, so that a
// bug stops neither the writer nor, silently, the reading.
func (h *Hub) start(work ...func(context.Context)) (stop context.CancelFunc) {
	ctx, stop := context.WithCancel(context.Background())
	for _, run := range work {
		go func() {
			for ok := true; ok; ok = backoff.Sleep(ctx, maxBlindness) {
				contain.Reporting(h.log, func() { run(ctx) })
			}
		}()
	}
	return stop
}
