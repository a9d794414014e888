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
	"k8s.io/utils/ptr"

	"github.com/rollcall/rollcall/internal/logonce"
	"github.com/rollcall/rollcall/watcher/internal/apierror"
)

// client-go has a standby read the Lease every 1 to 2.2 retry periods. So it takes
// over within 2.2 s from a leader that stops, and within 16.4 s from one that is
// killed.
const (
	leaseDuration = 12 * time.Second
	renewDeadline = 8 * time.Second
	retryPeriod   = time.Second

	// stopTimeout is how long a watcher that is stopping tries to give up the Lease.
	stopTimeout = 2 * time.Second
)

// Candidate competes for one Lease.
type Candidate struct {
	name  string // of the Lease
	lock  *lock
	offer *offer
	log   *slog.Logger
	// gaveWay is set if the last term ended while the Lease was on offer.
	gaveWay bool
}

// New returns a candidate. The watcher's name need not be unique: a UUID is added
// to it, since two candidates with one identity would both lead.
func New(client kubernetes.Interface, namespace, lease, watcher string, log *slog.Logger) *Candidate {
	offer := &offer{LeaseInterface: client.CoordinationV1().Leases(namespace)}
	return &Candidate{name: lease, log: log, offer: offer, lock: &lock{log: log, Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: lease},
		Client:     offer,
		LockConfig: resourcelock.ResourceLockConfig{Identity: watcher + "_" + string(uuid.NewUUID())},
	}}}
}

// Err returns why the candidate cannot use the Lease, or nil.
func (c *Candidate) Err() error {
	c.lock.mu.Lock()
	defer c.lock.mu.Unlock()
	return c.lock.err
}

// Holds reports whether nobody can have taken the Lease. A leader that was paused, or
// whose offer was taken, learns of its loss only later. So the Lease must have been
// renewed lately, and while it is on offer it is read again.
func (c *Candidate) Holds(ctx context.Context) bool {
	if c.offer.stands.Load() {
		lease, err := c.offer.LeaseInterface.Get(ctx, c.name, metav1.GetOptions{})
		if err != nil || ptr.Deref(lease.Spec.HolderIdentity, "") != c.lock.Identity() {
			return false
		}
	}
	c.lock.mu.Lock()
	defer c.lock.mu.Unlock()
	return time.Since(c.lock.writtenAt) < renewDeadline
}

// Run calls lead for each term that the candidate wins, with a context that ends
// with the term, until ctx ends. Calls never overlap.
func (c *Candidate) Run(ctx context.Context, path Path, lead func(context.Context)) error {
	for ctx.Err() == nil {
		if err := c.campaign(ctx, path, lead); err != nil {
			return err
		}
	}
	return nil
}

func (c *Candidate) campaign(ctx context.Context, path Path, lead func(context.Context)) error {
	electing, end := context.WithCancel(ctx)
	defer end()
	won := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          &ballot{lock: c.lock, offer: c.offer, path: path, gaveWay: c.gaveWay, end: end},
		LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { won <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("setting up leader election: %w", err)
	}
	c.log.Info("standing by for the Lease", "lease", c.lock.Describe())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		elector.Run(electing)
	}()
	select {
	case <-stopped:
		return nil
	case term := <-won:
		c.log.Info("became the leader", "lease", c.lock.Describe())
		var following sync.WaitGroup
		following.Go(func() { c.offerWhileCutOff(term, path) })
		lead(term)
		following.Wait()
		c.gaveWay = c.offer.made.Swap(false)
	}
	if ctx.Err() == nil {
		c.log.Warn("lost the Lease", "lease", c.lock.Describe())
	}
	select {
	case <-stopped:
	case <-time.After(stopTimeout):
	}
	return nil
}

// lock records and logs the errors of Lease requests, which client-go's elector
// does not return.
type lock struct {
	resourcelock.Interface
	log *slog.Logger

	mu         sync.Mutex
	err        error  // the first failure since the Lease was last usable
	failedVerb string // of the request that gave err
	logged     logonce.Causes
	// writtenAt is when the last successful write of the Lease began.
	writtenAt time.Time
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
	return l.write(ctx, "create", l.Interface.Create, record)
}

func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, "update", l.Interface.Update, record)
}

type writeFunc = func(context.Context, resourcelock.LeaderElectionRecord) error

func (l *lock) write(ctx context.Context, verb string, request writeFunc, record resourcelock.LeaderElectionRecord) error {
	began := time.Now()
	err := request(ctx, record)
	l.observe(ctx, verb, err)
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.writtenAt = began
	}
	return err
}

// observe records the outcome of a request. Losing a race for the Lease to
// another candidate counts as success.
func (l *lock) observe(ctx context.Context, verb string, err error) {
	if ctx.Err() != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		// A successful read does not show that a refused write would now work.
		writeRefused := l.failedVerb != "get" && (apierrors.IsForbidden(l.err) || apierrors.IsNotFound(l.err))
		if verb != "get" || !writeRefused {
			l.err = nil
			l.logged.Reset()
		}
		return
	}
	if l.err == nil {
		l.err, l.failedVerb = apierror.Explain(verb, "leases.coordination.k8s.io", err), verb
	}
	if l.logged.First(logonce.Of(l.err)) {
		l.log.Warn("cannot take part in the election", "lease", l.Describe(), "cause", l.err)
	}
}
