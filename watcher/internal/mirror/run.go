package mirror

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/internal/logonce"
	"github.com/rollcall/rollcall/watcher/internal/apierror"
)

const (
	// missedProbes is how many probe intervals may pass without contact.
	missedProbes = 3

	// stableAfter is how long an attempt must last for the backoff to start again.
	stableAfter = 8 * time.Second
)

var relistBackoff = backoff.Schedule{First: 125 * time.Millisecond, Last: 5 * time.Second}

var (
	errListing      = errors.New("still listing the cluster")
	errNoContact    = errors.New("no recent contact with the API server; check its health and the network")
	errOtherCluster = errors.New("the API server now serves another cluster")
)

// ClusterUID returns the UID of the kube-system namespace.
func ClusterUID(ctx context.Context, client kubernetes.Interface) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	namespace, err := client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return "", apierror.Explain("get", "namespaces/kube-system", err)
	}
	return string(namespace.UID), nil
}

// UID returns the cluster's UID. It is set before the mirror is first current.
func (m *Mirror) UID() string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.uid
}

// Err returns why the mirror is not current. It is nil while everything is
// listed, every watch is open, and the API server has answered recently.
func (m *Mirror) Err() error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.err == nil && time.Since(m.lastContact) > missedProbes*m.config.ProbeInterval {
		return errNoContact
	}
	return m.err
}

// Load fills the mirror once, in place of Run.
func (m *Mirror) Load(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, r := range m.resources() {
		group.Go(func() error { return r.load(ctx) })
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
		m.setErr(err)
		if ctx.Err() != nil {
			return nil
		}
		if errors.Is(err, errOtherCluster) {
			return err
		}
		m.config.OnFailure()
		if time.Since(began) > stableAfter {
			failures = 0
		}
		failures++
		// One interrupted watch is normal, so it is logged only if it repeats.
		routine := errors.Is(err, errInterrupted) && failures == 1
		if !routine && logged.First(logonce.Of(err)) {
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
	watching := make(chan struct{}, len(resources))
	for _, r := range resources {
		group.Go(func() error { return r.run(ctx, func() { watching <- struct{}{} }) })
	}
	group.Go(func() error {
		for range resources {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-watching:
			}
		}
		// Probe again: the lists may have taken long, or reached another cluster.
		if err := m.probe(ctx); err != nil {
			return err
		}
		m.setErr(nil)
		onCurrent()
		return m.probeUntilLost(ctx)
	})
	return group.Wait()
}

// probeUntilLost probes the API server, and returns once no probe has succeeded
// for missedProbes intervals. Without probes, a frozen API server would look like
// an idle watch. It returns even if it was this process that paused, because the
// watches may be far behind by then.
func (m *Mirror) probeUntilLost(ctx context.Context) error {
	cause := errNoContact
	for {
		// Only this goroutine writes lastContact, so it may read it without the lock.
		deadline := m.lastContact.Add(missedProbes * m.config.ProbeInterval)
		if !backoff.Sleep(ctx, min(m.config.ProbeInterval, time.Until(deadline))) {
			return ctx.Err()
		}
		probing, cancel := context.WithDeadline(ctx, deadline)
		err := m.probe(probing)
		cancel()
		switch {
		case errors.Is(err, errOtherCluster):
			return err
		case !time.Now().Before(deadline):
			return cause
		case err != nil:
			cause = err
		default:
			cause = errNoContact
		}
	}
}

// probe proves contact with a read that goes through to etcd.
func (m *Mirror) probe(ctx context.Context) error {
	uid, err := ClusterUID(ctx, m.config.Client)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.uid != "" && m.uid != uid {
		return fmt.Errorf("%w: the UID of kube-system was %s and is %s; check --kubeconfig, and restart the watcher if that is intended",
			errOtherCluster, m.uid, uid)
	}
	m.uid, m.lastContact = uid, time.Now()
	return nil
}

func (m *Mirror) setErr(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.err = err
	if err == nil {
		m.config.OnListed()
	}
}
