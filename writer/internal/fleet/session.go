package fleet

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/internal/logonce"
	"github.com/rollcall/rollcall/writer/connect"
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
	endStreamsAfter = consul.MinSessionTTL / 2
)

var contactBackoff = backoff.Schedule{First: 100 * time.Millisecond, Last: renewEvery}

// session keeps the writer's Consul session, which locks the records that it
// serves. Renewing it costs no Raft entry, and doubles as the test of contact.
type session struct {
	env        *store.Env
	name       string
	endStreams func(cause error)
	started    chan struct{} // closed after the first attempt
	contact    atomic.Pointer[contact]
	logged     logonce.Causes
}

// contact is the outcome of the latest attempt to renew the session.
type contact struct {
	// id stays until it is replaced, so that no record is ever written unlocked by mistake.
	id  string
	err error
	// last is the latest answer from Consul, and since is the first of those without a break.
	last, since time.Time
	// renewed is before last while a rate limit holds renewals up.
	renewed time.Time
}

func (c *contact) broken(now time.Time) bool { return c.err != nil || now.Sub(c.last) > breakAfter }

func newSession(env *store.Env, name string, endStreams func(error)) *session {
	s := &session{env: env, name: name, endStreams: endStreams, started: make(chan struct{})}
	s.contact.Store(&contact{err: errors.New("the writer has not reached Consul yet")})
	return s
}

func (s *session) run(ctx context.Context) {
	start := sync.OnceFunc(func() { close(s.started) })
	for failures, pause := 0, time.Duration(0); backoff.Sleep(ctx, pause); start() {
		switch id, err := s.renewPatiently(ctx); {
		case ctx.Err() != nil:
			return
		case s.onlyDelayed(err):
			pause = s.sustain()
		case err != nil:
			s.failed(err)
			failures++
			pause = contactBackoff.Delay(failures)
		default:
			s.renewed(id)
			failures, pause = 0, renewEvery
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

func (s *session) renewed(id string) {
	was, now := s.contact.Load(), time.Now()
	next := contact{id: id, last: now, since: was.since, renewed: now}
	if was.broken(now) || id != was.id {
		next.since = now
	}
	s.contact.Store(&next)
	s.env.Consul.PauseWrites(0)
	if was.err != nil {
		s.logged.Reset()
		s.env.Log.Info("in contact with Consul", "datacenter", s.env.Consul.Datacenter(), "session_ttl", s.env.Consul.SessionTTL())
	}
}

func (s *session) failed(err error) {
	if connect.RateLimited(err) {
		s.env.Consul.PauseWrites(renewEvery)
	}
	cause, err := s.diagnose(err)
	was := s.contact.Load()
	s.contact.Store(&contact{id: was.id, err: err, last: was.last})
	if s.logged.First(cause) {
		s.env.Log.Error("no contact with Consul; retrying", "error", err)
	}
	if time.Since(was.last) > endStreamsAfter {
		s.endStreams(err)
	}
}

// diagnose counts a failure, and returns its kind and an error that says what to do.
func (s *session) diagnose(err error) (cause string, explained error) {
	if connect.RateLimited(err) { // The client has counted it.
		return "limited", fmt.Errorf("the writer's Consul session cannot get past Consul's rate limit (raise limits.request_limits or limits.rpc_rate): %w", err)
	}
	s.env.Metrics.CountError(err)
	if errors.Is(err, consul.ErrDenied) {
		return "denied", err
	}
	if errors.Is(err, consul.ErrSetup) {
		return logonce.Of(err), err
	}
	return "unreachable", fmt.Errorf("the writer cannot reach Consul (check --consul-address or CONSUL_HTTP_ADDR, and that Consul has a leader): %w", err)
}

func (s *session) id() string { return s.contact.Load().id }

// await returns why there is no contact, or nil, once the first attempt has been made.
func (s *session) await(ctx context.Context) error {
	select {
	case <-s.started:
		return s.contact.Load().err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// watched returns since when the writer has run, and had Consul, without a break.
func (s *session) watched() time.Time {
	if c := s.contact.Load(); !c.broken(time.Now()) {
		return c.since
	}
	return time.Now()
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
