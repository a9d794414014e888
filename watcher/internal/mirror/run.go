package mirror

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/internal/logonce"
	"github.com/rollcall/rollcall/watcher/internal/listwatch"
)

const (
	// maxRelist is how long the lease is renewed while the cluster is listed again.
	maxRelist = 2 * time.Minute

	// stableAfter is how long an attempt must last for the backoff to start again.
	stableAfter = 8 * time.Second
)

var relistBackoff = backoff.Schedule{First: 125 * time.Millisecond, Last: 5 * time.Second}

var (
	errListing      = errors.New("still listing the cluster")
	errNoContact    = errors.New("no recent contact with the API server; check its health and the network")
	errOtherCluster = errors.New("the API server now serves another cluster")
)

// UID returns the cluster's UID. It is set before the mirror is first current.
func (m *Mirror) UID() string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.uid
}

// Err returns why the mirror is not current. It is nil while everything is
// listed, no watch or check has failed, and the API server has answered recently.
func (m *Mirror) Err() error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.err == nil && !m.inContact() {
		return errNoContact
	}
	return m.err
}

// Relisting reports whether the mirror was current a short while ago, and is now
// listing again from an API server that has answered throughout. The lease may be
// renewed meanwhile, or each new list of a large cluster would make it stale.
func (m *Mirror) Relisting() bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return time.Now().Before(m.relistUntil) && m.inContact()
}

// Load fills the mirror once, in place of Run. It needs no right to watch.
func (m *Mirror) Load(ctx context.Context) error {
	return m.withinRights(ctx, func() error { return loadEach(ctx, m.resources()) })
}

// withinRights runs load. If a right or a CRD is missing, it narrows the scope and runs load again.
func (m *Mirror) withinRights(ctx context.Context, load func() error) error {
	if err := load(); !mayChangeScope(err) {
		return err
	}
	found, err := m.survey(ctx, listwatch.Source.TryList)
	if err != nil {
		return err
	}
	m.setScope(found)
	return load()
}

func loadEach(ctx context.Context, resources []resource) error {
	return readEach(ctx, resources, func(ctx context.Context, r resource) error {
		_, err := r.load(ctx)
		return err
	})
}

func readEach(ctx context.Context, resources []resource, read func(context.Context, resource) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(listwatch.AtOnce)
	for _, r := range resources {
		group.Go(func() error { return read(ctx, r) })
	}
	return group.Wait()
}

// Run follows the cluster until ctx ends. After any failure it reads everything
// again, since resuming would trust that no event was lost and that etcd was not
// restored. It fails only if the API server's cluster is no longer the same one.
func (m *Mirror) Run(ctx context.Context) error {
	var logged logonce.Causes
	failures := 0
	for {
		began := time.Now()
		err := m.listAndWatch(ctx, func() {
			if logged.Any() {
				m.config.Logger.Info("following the cluster again")
				logged.Reset()
			}
		})
		wasCurrent := m.setFailed(err)
		err = m.rescope(ctx, err)
		if ctx.Err() != nil {
			return nil
		}
		if errors.Is(err, errOtherCluster) {
			return err
		}
		if err != nil {
			m.setCause(err)
			m.config.OnFailure()
		}
		if time.Since(began) > watchLifetime {
			m.warned.Reset() // No follower runs, so this needs no lock.
		}
		if time.Since(began) > stableAfter {
			failures = 0
		}
		failures++
		if errors.Is(err, errWrongView) {
			m.config.OnChecked(false)
		}
		switch {
		case err == nil:
			// The scope has changed, which rescope has logged.
		case errors.Is(err, listwatch.ErrInterrupted) && failures == 1:
			// One interrupted watch is normal, so it is logged only if it repeats.
		case errors.Is(err, errWrongView) && wasCurrent:
			m.warnOnce("the view of the cluster was wrong; listing it again", "cause", err)
		case logged.First(logonce.Of(err)):
			m.config.Logger.Warn("cannot follow the cluster; the catalog stays as it is, and the lease is not renewed", "cause", err)
		}
		backoff.Sleep(ctx, relistBackoff.Delay(failures))
	}
}

// listAndWatch runs until the first failure, which it returns. It calls onCurrent
// when the mirror has become current.
func (m *Mirror) listAndWatch(ctx context.Context, onCurrent func()) error {
	if err := m.probe(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	resources := m.resources()
	following := make(chan struct{}, len(resources))
	var followers []*follower
	for _, r := range resources {
		f := newFollower(m, r)
		followers = append(followers, f)
		group.Go(func() error { return f.run(ctx, func() { following <- struct{}{} }) })
	}
	group.Go(func() error {
		for range resources {
			if err := m.awaitInContact(ctx, following); err != nil {
				return err
			}
		}
		for _, f := range followers {
			if f.misled != nil {
				return f.misled
			}
		}
		// Probe again: the lists may have taken long, or reached another cluster.
		if err := m.probe(ctx); err != nil {
			return err
		}
		m.setCurrent(followers, ctx.Done())
		onCurrent()
		group.Go(func() error { return m.probeStoreUntilBack(ctx, followers) })
		group.Go(func() error { return m.awaitGrant(ctx, m.scope) })
		return m.probeUntilLost(ctx)
	})
	return group.Wait()
}

// awaitInContact probes while it waits for a list. A probe that fails does not
// stop the list, which may be the very thing that slows the API server.
func (m *Mirror) awaitInContact(ctx context.Context, listed <-chan struct{}) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-listed:
			return nil
		case <-time.After(time.Until(m.lastContact.Add(m.config.ProbeInterval))):
			err := m.probe(ctx)
			if errors.Is(err, errOtherCluster) {
				return err
			}
			if err != nil {
				backoff.Sleep(ctx, m.config.ProbeInterval)
			}
		}
	}
}

func (m *Mirror) setCurrent(followers []*follower, failed <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.err, m.followers, m.failed = nil, followers, failed
	m.config.OnListed()
}

// setFailed records why the mirror is not current. Only the first list after a current view keeps
// the lease renewed.
func (m *Mirror) setFailed(err error) (wasCurrent bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	wasCurrent = m.err == nil
	m.err, m.followers, m.relistUntil = err, nil, time.Time{}
	if wasCurrent && !errors.Is(err, errNoContact) {
		m.relistUntil = time.Now().Add(maxRelist)
	}
	return wasCurrent
}

// setCause corrects why the mirror is not current.
func (m *Mirror) setCause(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.err = err
}

// warnOnce logs a message once for as long as new lists keep being needed.
func (m *Mirror) warnOnce(message string, args ...any) {
	m.mu.Lock()
	first := m.warned.First(message)
	m.mu.Unlock()
	if first {
		m.config.Logger.Warn(message, args...)
	}
}
