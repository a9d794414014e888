package fleet

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/writer/connect"
)

// To Consul's rate limit a renewal is a write like any other. One that is turned
// away, or kept waiting, is no loss of contact while the session is safe.
const (
	// listenEvery is how often a renewal that waits is backed by a read.
	listenEvery = renewEvery / 2
	// urgentAfter is the age of the last renewal up to which the next waits for limited
	// transactions, or a low limit would go to renewals alone. From then on they wait for it.
	urgentAfter = 3 * renewEvery
	// urgentEvery is how often an urgent renewal is tried.
	urgentEvery = renewEvery / 3
)

// renewPatiently is renew, and keeps up contact by reads while that takes long. A
// server that is not the leader retries a limited write for seconds before it answers.
func (s *session) renewPatiently(ctx context.Context) (string, error) {
	var listening sync.WaitGroup
	defer listening.Wait()
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	listening.Go(func() {
		for backoff.Sleep(waiting, listenEvery) && s.sustainable() {
			if s.env.Consul.Answers(waiting) && s.sustainable() {
				s.sustain()
			}
		}
	})
	if s.sustainable() && time.Since(s.env.Consul.LastLimited()) < urgentAfter {
		backoff.Sleep(ctx, time.Until(s.contact.Load().renewed.Add(urgentAfter)))
	}
	return s.renew(ctx)
}

// sustainable reports whether an answer from Consul may stand in for a renewal.
// A session lasts twice its TTL, so streams can still move in time afterwards.
func (s *session) sustainable() bool {
	c := s.contact.Load()
	return c.err == nil && time.Since(c.renewed) < s.env.Consul.SessionTTL()
}

// onlyDelayed reports whether a renewal failed although Consul is there.
func (s *session) onlyDelayed(err error) bool {
	heldUp := errors.Is(err, context.DeadlineExceeded) && !s.contact.Load().broken(time.Now())
	return (connect.RateLimited(err) || heldUp) && s.sustainable()
}

// sustain notes contact without a renewal, and returns when to try for one again.
func (s *session) sustain() time.Duration {
	next, now := *s.contact.Load(), time.Now()
	if next.broken(now) {
		next.since = now
	}
	next.last = now
	s.contact.Store(&next)
	if now.Sub(next.renewed) < urgentAfter {
		return renewEvery
	}
	s.env.Consul.PauseWrites(renewEvery)
	return urgentEvery
}
