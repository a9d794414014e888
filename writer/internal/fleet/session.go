package fleet

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/internal/logonce"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/store"
)

const (
	renewEvery = time.Second
	// breakAfter is a gap between renewals that shows that Consul was away or this
	// process was paused. It is shorter than the shortest lease.
	breakAfter = 2 * time.Second
	// endStreamsAfter is how long streams stay on a writer that has lost Consul. They
	// must have moved before its session ends and others start timing their leases.
	endStreamsAfter = consul.SessionTTL / 2
)

var (
	errStarting    = errors.New("the writer has not reached Consul yet")
	contactBackoff = backoff.Schedule{First: 100 * time.Millisecond, Last: renewEvery}
)

// session keeps the writer's Consul session, which locks the records that it
// serves. Renewing it costs no Raft entry, and doubles as the test of contact.
type session struct {
	env        *store.Env
	name       string
	endStreams func(error)
	started    chan struct{} // closed after the first attempt

	mu sync.Mutex
	// current stays until it is replaced, so that no record is ever written unlocked by mistake.
	current string
	err     error
	logged  logonce.Causes
	// lastContact is the last renewal, and contactSince the first of those without a break.
	lastContact, contactSince time.Time
}

func newSession(env *store.Env, name string, endStreams func(error)) *session {
	return &session{env: env, name: name, endStreams: endStreams, started: make(chan struct{}), err: errStarting}
}

func (s *session) run(ctx context.Context) {
	start := sync.OnceFunc(func() { close(s.started) })
	for failures := 0; ; {
		id, err := s.renew(ctx)
		if ctx.Err() != nil {
			return
		}
		s.update(id, err)
		start()
		failures++
		pause := contactBackoff.Delay(failures)
		if err == nil {
			failures, pause = 0, renewEvery
		}
		if !backoff.Sleep(ctx, pause) {
			return
		}
	}
}

func (s *session) renew(ctx context.Context) (string, error) {
	if id := s.id(); id != "" {
		if alive, err := s.env.Consul.RenewSession(ctx, id); alive || err != nil {
			return id, err
		}
	}
	return s.env.Consul.CreateSession(ctx, s.name)
}

func (s *session) update(id string, err error) {
	s.env.Metrics.CountError(err)
	s.mu.Lock()
	defer s.mu.Unlock()
	now, was := time.Now(), s.err
	if err == nil {
		if was != nil {
			s.env.Log.Info("in contact with Consul")
		}
		if was != nil || id != s.current || now.Sub(s.lastContact) > breakAfter {
			s.contactSince = now
		}
		s.current, s.err, s.lastContact = id, nil, now
		s.logged.Reset()
		return
	}
	s.err = err
	cause := "denied"
	if !errors.Is(err, consul.ErrDenied) {
		cause = "unreachable"
		s.err = fmt.Errorf("the writer cannot reach Consul (check --consul-address or CONSUL_HTTP_ADDR, and that Consul has a leader): %w", err)
	}
	if s.logged.First(cause) {
		s.env.Log.Error("no contact with Consul; retrying", "error", s.err)
	}
	if now.Sub(s.lastContact) > endStreamsAfter {
		s.endStreams(s.err)
	}
}

func (s *session) id() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

func (s *session) ready() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// await is ready for a caller that may have come before the first attempt.
func (s *session) await(ctx context.Context) error {
	select {
	case <-s.started:
		return s.ready()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// watched returns since when the writer has run, and had Consul, without a break.
func (s *session) watched() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := time.Now(); s.err != nil || now.Sub(s.lastContact) > breakAfter {
		return now
	}
	return s.contactSince
}

// end ends the session, which unlocks any record that is still locked.
func (s *session) end(ctx context.Context) {
	if id := s.id(); id != "" {
		ctx, cancel := cleanupContext(ctx)
		defer cancel()
		if err := s.env.Consul.DestroySession(ctx, id); err != nil {
			s.env.Log.Debug("leaving the Consul session to its TTL", "error", err)
		}
	}
}
