package stream

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/bubble"
)

// refuseForSize welcomes a stream with a limit of 100, and ends it after a while.
func (c *call) refuseForSize(after time.Duration) {
	c.send <- &rollcallv1.SyncResponse{Message: &rollcallv1.SyncResponse_Welcome{Welcome: &rollcallv1.Welcome{MaxInstances: 100}}}
	time.Sleep(after)
	c.end <- status.Error(codes.ResourceExhausted, "too many instances")
}

func TestAClusterThatIsTooLargeIsRarelySentAgain(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBench(t, "a", "b")
		b.set("shop/web", 500, -1)
		c := <-b.start().calls
		for _, seconds := range []int{10, 20, 40, 80, 120, 120} {
			limit := time.Duration(seconds) * time.Second
			c.refuseForSize(6 * time.Second) // A stream that lasts is no progress here.
			start := time.Now()
			c = <-b.calls
			if waited := time.Since(start); waited < limit*3/4 || waited > limit {
				t.Errorf("the retry came after %v, want up to %v", waited, limit)
			}
		}
	})
}

func TestAClusterThatHasShrunkIsSentAtOnce(t *testing.T) {
	for name, test := range map[string]struct{ refused, stillTooMany, fits int }{
		"to twice the limit":             {500, 201, 200},
		"to a released writer's limit":   {150, 101, 100},
		"by a quarter, for a byte limit": {80, 70, 50},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				b := newBench(t, "a")
				b.set("shop/web", test.refused, -1)
				b.start()
				for range 4 {
					(<-b.calls).refuseForSize(time.Second)
				}
				time.Sleep(time.Second)
				b.set("shop/web", test.stillTooMany, -1)
				time.Sleep(10 * time.Second)
				b.expectNoCall()

				b.set("shop/web", test.fits, -1)
				start := time.Now()
				b.synced()
				if waited := time.Since(start); waited > time.Second {
					t.Errorf("it waited %v", waited)
				}
				b.expectLogged("raise the writer's limit", 1)
			})
		})
	}
}
