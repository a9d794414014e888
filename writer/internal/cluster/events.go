package cluster

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/writer/internal/store"
)

// Events is how other goroutines tell a loop of anything but snapshots and deltas.
// Only Reap blocks: of the other events, the loop gets the latest.
type Events struct {
	renewed  atomic.Pointer[time.Time]
	renewals chan struct{}
	listed   chan uint64
	probes   chan Probe
	reaps    chan reapOrder
}

type reapOrder struct {
	dryRun   bool
	progress store.Progress
	done     chan error
}

func newEvents() *Events {
	e := &Events{renewals: make(chan struct{}, 1), listed: make(chan uint64, 1), probes: make(chan Probe, 1), reaps: make(chan reapOrder)}
	e.Renew() // as the hello does
	return e
}

// Renew renews the lease.
func (e *Events) Renew() {
	e.renewed.Store(new(time.Now()))
	offer(e.renewals, struct{}{})
}

// Renewed returns the time of the last renewal.
func (e *Events) Renewed() time.Time { return *e.renewed.Load() }

// Listed says at which index a listing showed the cluster's record; 0 if it was missing.
func (e *Events) Listed(index uint64) { offer(e.listed, index) }

// Audit has the loop look for outside edits, unless the probe shows that there are none.
func (e *Events) Audit(probe Probe) { offer(e.probes, probe) }

// Reap ends the hold and removes the leftovers of adoption. The caller must end
// ctx if the loop ends.
func (e *Events) Reap(ctx context.Context, dryRun bool, progress store.Progress) error {
	order := reapOrder{dryRun, progress, make(chan error, 1)}
	for reaps := e.reaps; ; reaps = nil {
		select {
		case reaps <- order:
		case err := <-order.done:
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// untilRenewed returns a context that ends at a renewal after the given one.
func (e *Events) untilRenewed(ctx context.Context, last time.Time) (context.Context, context.CancelFunc) {
	ctx, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		for ctx.Err() == nil && !e.Renewed().After(last) {
			select {
			case <-e.renewals:
			case <-ctx.Done():
			}
		}
	}()
	return ctx, stop
}

// offer leaves the latest value in a channel that holds one, without blocking.
func offer[T any](slot chan T, value T) {
	select {
	case <-slot:
	default:
	}
	select {
	case slot <- value:
	default:
	}
}
