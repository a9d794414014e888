package election

import (
	"context"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/rollcall/rollcall/internal/backoff"
)

// A leader that reaches no writer gives way by offering its Lease, and leads on
// until a standby that does reach one takes it. Were it to release the Lease, the
// watchers would take turns for as long as the writers or Consul are down.
//
// offerAnnotation holds the identity of the holder that offers the Lease, so it
// means nothing once the Lease has another holder.
const offerAnnotation = "rollcall/offered-by"

// standbyDelay is enough for every standby to read the Lease, and for a leader to
// find that the writers are back and withdraw its offer.
const standbyDelay = 3 * retryPeriod

// Path tells a candidate about its watcher's path to the writers.
type Path struct {
	// Patience is how long a leader may reach no writer before it gives way.
	Patience time.Duration
	// Connected reports whether the watcher has a stream.
	Connected func() bool
	// Reaches asks the writers whether one could take a stream. Leader and standby
	// pass the same test, so that a fault that they share moves nothing.
	Reaches func(context.Context) bool
	// Current reports whether the watcher's view is fit to be sent.
	Current func() bool
}

// offerWhileCutOff follows the leader's path for one term.
func (c *Candidate) offerWhileCutOff(term context.Context, path Path) {
	interval := min(retryPeriod, path.Patience/4)
	reached := time.Now()
	for backoff.Sleep(term, interval) {
		switch {
		case path.Connected():
			reached = time.Now()
		case time.Since(reached) < path.Patience/3: // It is most likely reconnecting.
		case c.probe(term, path, reached):
			reached = time.Now()
		}
		if term.Err() == nil {
			c.setOffer(time.Since(reached) >= path.Patience)
		}
	}
}

// probe makes the offer on time even if the writers leave the probe unanswered.
func (c *Candidate) probe(term context.Context, path Path, reached time.Time) bool {
	if !c.offer.made.Load() {
		var cancel context.CancelFunc
		term, cancel = context.WithDeadline(term, reached.Add(path.Patience))
		defer cancel()
	}
	return path.Reaches(term)
}

func (c *Candidate) setOffer(cutOff bool) {
	was := c.offer.made.Swap(cutOff)
	switch {
	case cutOff && !was:
		c.log.Warn("reaching no writer; a standby that reaches one may take over", "lease", c.lock.Describe())
	case was && !cutOff:
		c.log.Info("reaching a writer again; keeping the Lease", "lease", c.lock.Describe())
	}
}

// offer writes and reads offerAnnotation, for which client-go's lock has no field.
type offer struct {
	coordinationclient.LeaseInterface
	// made is whether this candidate offers the Lease.
	made atomic.Bool
	// seen is whether the Lease was on offer when it was last read.
	seen atomic.Bool
	// stands is whether the stored Lease may have this candidate's offer.
	stands atomic.Bool
}

func (o *offer) Leases(string) coordinationclient.LeaseInterface { return o }

func (o *offer) Get(ctx context.Context, name string, options metav1.GetOptions) (*coordinationv1.Lease, error) {
	lease, err := o.LeaseInterface.Get(ctx, name, options)
	o.seen.Store(err == nil && isOffered(lease))
	return lease, err
}

func isOffered(lease *coordinationv1.Lease) bool {
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	return holder != "" && lease.Annotations[offerAnnotation] == holder
}

func (o *offer) Update(ctx context.Context, lease *coordinationv1.Lease, options metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	delete(lease.Annotations, offerAnnotation)
	offered := o.made.Load()
	if offered {
		o.stands.Store(true)
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, offerAnnotation, ptr.Deref(lease.Spec.HolderIdentity, ""))
	}
	written, err := o.LeaseInterface.Update(ctx, lease, options)
	if err == nil {
		o.stands.Store(offered)
	}
	return written, err
}
