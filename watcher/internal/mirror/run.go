package mirror

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/rollcall/rollcall/watcher/internal/apierror"
)

const (
	// missedProbes is how many probe intervals may pass without contact.
	missedProbes = 3

	minRetryDelay = 100 * time.Millisecond
	maxRetryDelay = 4 * time.Second

	// maxLoggedCauses bounds memory in an outage whose errors all differ.
	maxLoggedCauses = 16
)

var (
	errListing      = errors.New("still listing the cluster")
	errNoContact    = errors.New("no recent contact with the API server; check its health and the network")
	errOtherCluster = errors.New("the API server now serves another cluster")

	digits = regexp.MustCompile(`[0-9]+`)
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

// Trouble returns nil while the mirror is current: everything is listed, every
// watch is open, and the API server has answered recently.
func (m *Mirror) Trouble() error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.trouble == nil && time.Since(m.contact) > missedProbes*m.config.ProbeInterval {
		return errNoContact
	}
	return m.trouble
}

// Load fills the mirror once, in place of Run.
func (m *Mirror) Load(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, f := range m.feeds() {
		group.Go(func() error { return f.load(ctx) })
	}
	return group.Wait()
}

// Run follows the cluster until ctx ends. After any failure it reads everything
// again, since resuming would trust that no event was lost and that etcd was not
// restored. It fails only if the API server's cluster is no longer the same one.
func (m *Mirror) Run(ctx context.Context) error {
	delay, logged := minRetryDelay, map[string]bool{}
	for {
		began := time.Now()
		err := m.round(ctx, func() {
			if len(logged) > 0 {
				m.config.Logger.Info("following the cluster again")
				clear(logged)
			}
		})
		m.setTrouble(err)
		if ctx.Err() != nil {
			return nil
		} else if errors.Is(err, errOtherCluster) {
			return err
		}
		m.config.OnFailure()
		if time.Since(began) > 2*maxRetryDelay {
			delay = minRetryDelay
		}
		routine := errors.Is(err, errInterrupted) && delay == minRetryDelay
		if key := digits.ReplaceAllString(err.Error(), ""); !routine && !logged[key] {
			if len(logged) == maxLoggedCauses {
				clear(logged)
			}
			logged[key] = true
			m.config.Logger.Warn("cannot follow the cluster; the catalog stays as it is, and the lease is not renewed", "cause", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(wait.Jitter(delay, 0.25)):
		}
		delay = min(2*delay, maxRetryDelay)
	}
}

// round lists and watches until the first failure, which it returns.
func (m *Mirror) round(ctx context.Context, current func()) error {
	if err := m.probe(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	feeds := m.feeds()
	watching := make(chan struct{}, len(feeds))
	for _, f := range feeds {
		group.Go(func() error { return f.run(ctx, func() { watching <- struct{}{} }) })
	}
	group.Go(func() error {
		for range feeds {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-watching:
			}
		}
		// Listing may have taken long, or reached another cluster.
		if err := m.probe(ctx); err != nil {
			return err
		}
		m.setTrouble(nil)
		current()
		return m.keepContact(ctx)
	})
	return group.Wait()
}

// keepContact probes until contact lapses: an idle watch and a frozen API server
// look alike. A lapse ends the round even if it was this process that paused,
// because the watches may be far behind by then.
func (m *Mirror) keepContact(ctx context.Context) error {
	cause := errNoContact
	for {
		lapse := m.contact.Add(missedProbes * m.config.ProbeInterval) // Only this goroutine writes it.
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(m.config.ProbeInterval, time.Until(lapse))):
		}
		probing, cancel := context.WithDeadline(ctx, lapse)
		err := m.probe(probing)
		cancel()
		switch {
		case errors.Is(err, errOtherCluster):
			return err
		case !time.Now().Before(lapse):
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
	m.uid, m.contact = uid, time.Now()
	return nil
}

func (m *Mirror) setTrouble(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.trouble = err
	if err == nil {
		m.config.OnListed()
	}
}
