// Package election picks one of a cluster's watchers by a coordination.k8s.io Lease.
package election

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/rollcall/rollcall/watcher/internal/apierror"
)

// A standby looks every 1 to 2.2 retry periods. So it follows a leader that
// stops within 2.2 s, and one that is killed within 16.4 s.
const (
	leaseDuration = 12 * time.Second
	renewDeadline = 8 * time.Second
	retryPeriod   = time.Second

	// stopTimeout is how long a watcher that is stopping tries to give up the Lease.
	stopTimeout = 2 * time.Second
)

// Candidate competes for one Lease.
type Candidate struct {
	lock *lock
	log  *slog.Logger
}

// New returns a candidate. The watcher's name need not be unique.
func New(client kubernetes.Interface, namespace, lease, watcher string, log *slog.Logger) *Candidate {
	return &Candidate{log: log, lock: &lock{log: log, Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: lease},
		Client:     client.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: watcher + "_" + string(uuid.NewUUID())},
	}}}
}

// Trouble returns why the candidate cannot use the Lease, or nil.
func (c *Candidate) Trouble() error {
	c.lock.mu.Lock()
	defer c.lock.mu.Unlock()
	return c.lock.trouble
}

// Run calls lead for each term that the candidate wins, with a context that ends
// with the term, until ctx ends. Calls never overlap.
func (c *Candidate) Run(ctx context.Context, lead func(context.Context)) error {
	for ctx.Err() == nil {
		if err := c.campaign(ctx, lead); err != nil {
			return err
		}
	}
	return nil
}

func (c *Candidate) campaign(ctx context.Context, lead func(context.Context)) error {
	won := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: c.lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { won <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("setting up leader election: %w", err)
	}
	c.log.Info("standing by for the Lease", "lease", c.lock.Describe())
	over := make(chan struct{})
	go func() {
		defer close(over)
		elector.Run(ctx)
	}()
	select {
	case <-over:
		return nil
	case term := <-won:
		c.log.Info("became the leader", "lease", c.lock.Describe())
		lead(term)
	}
	if ctx.Err() == nil {
		c.log.Warn("lost the Lease", "lease", c.lock.Describe())
	}
	select {
	case <-over:
	case <-time.After(stopTimeout):
	}
	return nil
}

// lock reports the errors that the elector keeps to itself.
type lock struct {
	resourcelock.Interface
	log *slog.Logger

	mu      sync.Mutex
	trouble error
	verb    string // that failed
}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	// A standby's requests have no deadline of their own.
	request, cancel := context.WithTimeout(ctx, renewDeadline)
	defer cancel()
	record, raw, err := l.Interface.Get(request)
	if apierrors.IsNotFound(err) {
		l.observe(ctx, "get", nil)
	} else {
		l.observe(ctx, "get", err)
	}
	return record, raw, err
}

func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	err := l.Interface.Create(ctx, record)
	l.observe(ctx, "create", err)
	return err
}

func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	err := l.Interface.Update(ctx, record)
	l.observe(ctx, "update", err)
	return err
}

func (l *lock) observe(ctx context.Context, verb string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case ctx.Err() != nil:
	case err == nil || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
		// Being able to read says nothing of a write that is forbidden.
		if verb != "get" || l.verb == "get" || !apierrors.IsForbidden(l.trouble) && !apierrors.IsNotFound(l.trouble) {
			l.trouble = nil
		}
	case l.trouble == nil:
		l.trouble, l.verb = apierror.Explain(verb, "leases.coordination.k8s.io", err), verb
		l.log.Warn("cannot take part in the election", "lease", l.Describe(), "cause", l.trouble)
	}
}
