package stream

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/bubble"
	"github.com/rollcall/rollcall/watcher/internal/dial"
)

func TestALoneChangeIsSmallAndImmediate(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBench(t, "a")
		b.set("shop/web", 5000, -1)
		c, start := b.start().synced(), time.Now()
		b.set("shop/web", 5000, -1) // No change, so no delta.
		synctest.Wait()
		b.set("shop/web", 5000, 17)
		request := c.next()
		if delta := request.GetDelta(); delta.GetSequence() != 2 || len(delta.GetServices()[0].GetEndpoints()) != 1 || proto.Size(request) > 100 {
			t.Errorf("got %.200v", request)
		}
		if waited := time.Since(start); waited > 0 {
			t.Errorf("it waited %v", waited)
		}
	})
}

func TestChangesCoalesceBehindAFullWindow(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBench(t, "a").start()
		c := b.synced()
		for i := range windowSize {
			b.set("shop/web", 1, i%2)
			c.next()
		}
		for i := range 50 {
			b.set("shop/api", i, -1)
			synctest.Wait()
		}
		if request := c.receive(); request.GetHeartbeat() == nil {
			t.Fatalf("sent past the window: %v", request)
		}
		c.ack(2)
		if delta := c.next().GetDelta(); delta.GetSequence() != windowSize+2 || len(delta.GetServices()[0].GetEndpoints()) != 49 {
			t.Errorf("got %v", delta)
		}
	})
}

func TestSnapshotsComeOnRequestAndOnTime(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := newBench(t, "a").start().synced()
		time.Sleep(time.Minute)
		c.send <- &rollcallv1.SyncResponse{Message: &rollcallv1.SyncResponse_SnapshotRequest{}}
		for i, want := range []time.Duration{0, DefaultResyncInterval} {
			start := time.Now()
			if begin := c.next().GetSnapshotBegin(); begin.GetSequence() != uint64(i+2) || time.Since(start) != want {
				t.Errorf("got %v after %v, want it after %v", begin, time.Since(start), want)
			}
			c.next()
		}
	})
}

func TestNothingIsSaidWhileTheSourceIsNotCurrent(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBench(t, "a")
		b.stale.Store(true)
		b.start()
		time.Sleep(time.Minute)
		b.expectNoCall()
		b.stale.Store(false)
		b.client.Changed()
		c := b.synced()
		if !c.receive().GetHeartbeat().GetRenew() {
			t.Error("a current source does not renew")
		}

		b.stale.Store(true)
		b.set("shop/web", 1, -1)
		b.client.Resync()
		for range 3 {
			if request := c.receive(); request.GetHeartbeat() == nil || request.GetHeartbeat().GetRenew() {
				t.Fatalf("got %v", request)
			}
		}
		c.end <- nil
		time.Sleep(time.Minute)
		b.expectNoCall()
	})
}

func TestALapsedLeaseIsRenewedAtOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBench(t, "a").start()
		c := b.synced()
		b.stale.Store(true)
		c.receive()
		lapsed := time.Now()
		b.stale.Store(false)
		b.client.Resync()
		if request := c.receive(); !request.GetHeartbeat().GetRenew() || time.Since(lapsed) > 0 {
			t.Errorf("got %v after %v, want a renewal before the snapshot", request, time.Since(lapsed))
		}
	})
}

func TestHeartbeatsInterruptALongSnapshot(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBench(t, "a")
		b.set("shop/web", 60000, -1)
		c, heartbeats := (<-b.start().calls).welcome(), 0
		for request := c.receive(); request.GetSnapshotEnd() == nil; request = c.receive() {
			if request.GetHeartbeat().GetRenew() {
				heartbeats++
			}
			time.Sleep(500 * time.Millisecond)
		}
		if heartbeats < 3 {
			t.Errorf("%d heartbeats in a snapshot of over 12 s", heartbeats)
		}
	})
}

func TestSilenceEndsAStream(t *testing.T) {
	for name, reach := range map[string]func(*bench) *call{
		"before the Welcome":      func(b *bench) *call { return <-b.calls },
		"while a Send is blocked": func(b *bench) *call { return (<-b.calls).welcome() },
		"while idle":              (*bench).synced,
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				b := newBench(t, "a")
				b.set("shop/web", 30000, -1)
				first := reach(b.start())
				time.Sleep(time.Minute) // Heartbeats alone keep it open.
				b.expectNoCall()
				first.muted.Store(true)
				start := time.Now()
				second := <-b.calls
				if waited := time.Since(start); waited < 4*time.Second || waited > 4*time.Second+dial.Backoff.First {
					t.Errorf("it reconnected after %v", waited)
				}
				if b.dials.Load() != 2 || second.hello.GetAttempt() != 2 || !proto.Equal(first.hello.GetTerm(), second.hello.GetTerm()) {
					t.Errorf("%d connections; Hellos %v and %v", b.dials.Load(), first.hello, second.hello)
				}
				if begin := second.welcome().next().GetSnapshotBegin(); begin.GetSequence() != 1 {
					t.Errorf("the new stream starts with %v", begin)
				}
			})
		})
	}
}

func TestBadAddressesDelayNoOther(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b, start := newBench(t, "frozen", "dead", "a", "b").start(), time.Now()
		first := <-b.calls
		b.expectNoCall() // One Hello at a time.
		first.end <- status.Error(codes.Unavailable, "no Consul")
		second := b.synced()
		if second.writer == first.writer || time.Since(start) > 0 {
			t.Errorf("%s followed %s after %v", second.writer, first.writer, time.Since(start))
		}
		second.end <- nil
		if third := <-b.calls; third.writer != first.writer || time.Since(start) > 0 {
			t.Errorf("%s followed %s after %v", third.writer, second.writer, time.Since(start))
		}
	})
}

func TestARefusedSnapshotIsBackedOffFromAndLoggedOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBench(t, "a").start()
		c, limit := <-b.calls, dial.Backoff.First
		for i := range 12 {
			c.welcome().end <- status.Errorf(codes.InvalidArgument, "the count %d is wrong", 1000+i)
			start := time.Now()
			c = <-b.calls
			if time.Since(start) < limit/2 || time.Since(start) > limit {
				t.Errorf("retry %d came after %v, want up to %v", i, time.Since(start), limit)
			}
			limit = min(2*limit, 5*time.Second)
		}
		b.expectLogged("correct the setting", 1)
		b.expectLogged("connected to the writer", 2)
	})
}

func TestTheWritersTroubleAndRejectionsArePassedOn(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBench(t, "a").start()
		c := b.synced()
		c.send <- &rollcallv1.SyncResponse{} // A kind that this client does not know.
		c.send <- &rollcallv1.SyncResponse{Message: &rollcallv1.SyncResponse_Rejection{Rejection: &rollcallv1.Rejection{Service: "shop/web"}}}
		for i := range 5 {
			c.trouble.Store(fmt.Sprintf("no leader for %d s", i))
			time.Sleep(time.Second)
		}
		c.trouble.Store("")
		time.Sleep(time.Minute)
		b.expectLogged("no leader", 1)
		b.expectLogged("commits again", 1)
		b.expectLogged("\n", 4)
		if !slices.Equal(b.rejections, []string{"shop/web"}) || !b.client.Connected() {
			t.Errorf("rejections %q, connected %t", b.rejections, b.client.Connected())
		}
	})
}
