package stream

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/bubble"
)

// withChecks has each check of the client wait for its result.
func (b *bench) withChecks() chan<- bool {
	results := make(chan bool)
	b.client.config.Check = func(ctx context.Context) bool {
		select {
		case agreed := <-results:
			return agreed
		case <-ctx.Done():
			return false
		}
	}
	return results
}

func (c *call) requestSnapshot() {
	c.send <- &rollcallv1.SyncResponse{Message: &rollcallv1.SyncResponse_SnapshotRequest{}}
	synctest.Wait()
}

func (c *call) expectOnlyRenewals(t *testing.T, period time.Duration) {
	t.Helper()
	for start := time.Now(); time.Since(start) < period; {
		if request := c.receive(); !request.GetHeartbeat().GetRenew() {
			t.Fatalf("got %v, want a renewal", request)
		}
	}
}

func (c *call) expectSnapshot(t *testing.T) {
	t.Helper()
	start := time.Now()
	if request := c.next(); request.GetSnapshotBegin() == nil || time.Since(start) > 0 {
		t.Fatalf("got %v after %v, want a snapshot at once", request, time.Since(start))
	}
	for c.next().GetSnapshotEnd() == nil {
		continue
	}
}

func TestACheckComesBeforeEachSnapshotAndStopsNothingElse(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBench(t, "a")
		results := b.withChecks()
		c := (<-b.start().calls).welcome()
		synctest.Wait()
		b.set("shop/web", 1, -1)
		c.expectOnlyRenewals(t, time.Minute)
		results <- true
		c.expectSnapshot(t)

		c.requestSnapshot()
		c.expectOnlyRenewals(t, time.Minute)
		b.set("shop/web", 2, -1)
		if request := c.next(); request.GetDelta() == nil {
			t.Fatalf("got %v during a check, want a delta", request)
		}
		// The check that is under way began too early to answer this request.
		c.requestSnapshot()
		results <- true
		c.expectOnlyRenewals(t, time.Minute)
		results <- true
		c.expectSnapshot(t)

		c.expectOnlyRenewals(t, DefaultResyncInterval+time.Minute)
		results <- false
		c.expectOnlyRenewals(t, time.Minute)
		b.client.Resync()
		c.expectSnapshot(t)
	})
}

func TestASourceThatWasJustReadNeedsNoCheck(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBench(t, "a")
		b.withChecks()
		b.client.Resync()
		(<-b.start().calls).welcome().expectSnapshot(t)
	})
}

func TestASourceThatIsBeingReadAgainKeepsItsLease(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBench(t, "a")
		b.client.config.Refreshing = func() bool { return true }
		c := b.start().synced()
		for range 2 {
			b.stale.Store(true)
			b.set("shop/web", 1, -1)
			if request := c.receive(); request.GetHeartbeat() == nil || request.GetHeartbeat().GetRenew() {
				t.Fatalf("got %v, want a heartbeat that puts the view in doubt", request)
			}
			doubted := time.Now()
			if request := c.receive(); !request.GetHeartbeat().GetRenew() || time.Since(doubted) > 0 {
				t.Fatalf("got %v after %v, want a renewal at once", request, time.Since(doubted))
			}
			c.expectOnlyRenewals(t, time.Minute)
			b.stale.Store(false)
			b.client.Resync()
			c.expectSnapshot(t)
		}
	})
}

// rereadSource is read afresh just as a delta is being made from it.
type rereadSource struct {
	*bench
	reread func()
}

func (s rereadSource) Describe(service string) *rollcallv1.ServiceUpdate {
	update := s.bench.Describe(service)
	if len(update.GetEndpoints()) == 0 {
		s.reread()
	}
	return update
}

func TestWhatANewListChangesIsNotSentAsADelta(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBench(t, "a")
		b.client.config.Source = rereadSource{b, sync.OnceFunc(b.client.Resync)}
		b.set("shop/web", 3, -1)
		c := b.start().synced()
		b.set("shop/web", 0, -1)
		c.expectSnapshot(t)
	})
}

func TestASnapshotHasNothingOfAViewThatIsNotCurrent(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBench(t, "a")
		b.set("shop/large", 30000, -1)
		b.set("shop/web", 3, -1)
		c := (<-b.start().calls).welcome()
		synctest.Wait() // The snapshot waits for the writer to read.
		b.stale.Store(true)
		b.set("shop/web", 0, -1)
		request := c.next()
		for request.GetSnapshotEnd() == nil {
			request = c.next()
		}
		if got := request.GetSnapshotEnd().GetEndpointCount(); got != 30003 {
			t.Errorf("the snapshot has %d endpoints, want the 30003 of the current view", got)
		}
	})
}

func TestASnapshotIsDroppedIfTheViewIsLostWhileItIsRead(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBench(t, "a")
		b.client.config.Source = rereadSource{b, func() { b.stale.Store(true) }}
		b.set("shop/web", 0, -1)
		c := (<-b.start().calls).welcome()
		for range 3 {
			if request := c.receive(); request.GetHeartbeat() == nil {
				t.Fatalf("got %v from a view that is not current", request)
			}
		}
		b.set("shop/web", 3, -1)
		synctest.Wait()
		b.stale.Store(false)
		b.client.Changed()
		c.expectSnapshot(t)
	})
}
