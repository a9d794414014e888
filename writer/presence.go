package writer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/consul"
)

const (
	renewEvery = time.Second
	// breakAfter is a gap between renewals that shows that Consul was away or this
	// process was paused. It is shorter than the shortest lease.
	breakAfter = 2 * time.Second
	// patience is how long streams stay on a writer that has lost Consul. They
	// must have moved before its session ends and others start timing their leases.
	patience = consul.SessionTTL / 2
)

var (
	errStarting    = errors.New("the writer has not reached Consul yet")
	contactBackoff = backoff.Schedule{First: 100 * time.Millisecond, Last: renewEvery}
)

// presence keeps the writer's Consul session, which locks the records that it
// serves. Renewing it costs no Raft entry, and doubles as the test of contact.
type presence struct {
	env     *cluster.Env
	name    string
	lost    func(error)
	started chan struct{} // closed after the first attempt

	mu sync.Mutex
	// id stays until it is replaced, so that no record is ever written unlocked by mistake.
	id                string
	err               error
	contact, unbroken time.Time
}

func newPresence(env *cluster.Env, name string, lost func(error)) *presence {
	return &presence{env: env, name: name, lost: lost, started: make(chan struct{}), err: errStarting}
}

func (p *presence) run(ctx context.Context) {
	start := sync.OnceFunc(func() { close(p.started) })
	for failures := 0; ; {
		id, err := p.renew(ctx)
		if ctx.Err() != nil {
			return
		}
		p.note(id, err)
		start()
		pause := renewEvery
		if failures++; err == nil {
			failures = 0
		} else {
			pause = contactBackoff.Delay(failures)
		}
		if !backoff.Sleep(ctx, pause) {
			return
		}
	}
}

func (p *presence) renew(ctx context.Context) (string, error) {
	if id := p.session(); id != "" {
		if alive, err := p.env.Consul.RenewSession(ctx, id); alive || err != nil {
			return id, err
		}
	}
	return p.env.Consul.CreateSession(ctx, p.name)
}

func (p *presence) note(id string, err error) {
	p.env.Count(err)
	p.mu.Lock()
	defer p.mu.Unlock()
	now, was := time.Now(), p.err
	if err == nil {
		if was != nil {
			p.env.Log.Info("in contact with Consul")
		}
		if was != nil || id != p.id || now.Sub(p.contact) > breakAfter {
			p.unbroken = now
		}
		p.id, p.err, p.contact = id, nil, now
		return
	}
	denied := errors.Is(err, consul.ErrDenied)
	if p.err = err; !denied {
		p.err = fmt.Errorf("the writer cannot reach Consul (check --consul-address or CONSUL_HTTP_ADDR, and that Consul has a leader): %w", err)
	}
	if was == nil || errors.Is(was, errStarting) || denied != errors.Is(was, consul.ErrDenied) {
		p.env.Log.Error("no contact with Consul; retrying", "error", p.err)
	}
	if now.Sub(p.contact) > patience {
		p.lost(p.err)
	}
}

func (p *presence) session() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.id
}

func (p *presence) ready() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

// await is ready for a caller that may have come before the first attempt.
func (p *presence) await(ctx context.Context) error {
	select {
	case <-p.started:
		return p.ready()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// watched returns since when the writer has run, and had Consul, without a break.
func (p *presence) watched() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now := time.Now(); p.err != nil || now.Sub(p.contact) > breakAfter {
		return now
	}
	return p.unbroken
}

// leave ends the session, which unlocks any record that is still locked.
func (p *presence) leave(ctx context.Context) {
	if id := p.session(); id != "" {
		ctx, cancel := farewell(ctx)
		defer cancel()
		if err := p.env.Consul.DestroySession(ctx, id); err != nil {
			p.env.Log.Debug("leaving the Consul session to its TTL", "error", err)
		}
	}
}
