package fleet

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/internal/testbed/bubble"
	"github.com/rollcall/rollcall/internal/testbed/sim/model"
	"github.com/rollcall/rollcall/writer/connect"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/metrics"
	"github.com/rollcall/rollcall/writer/internal/store"
)

// limitedConsul is the model behind a limit on writes.
type limitedConsul struct {
	*model.Consul
	writes *rate.Limiter
	// hold is how long a renewal waits, as it does at a follower that retries it.
	hold       atomic.Int64
	session    *session
	streamsEnd atomic.Bool
}

func (c *limitedConsul) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.Contains(r.URL.Path, "/renew/") {
		backoff.Sleep(r.Context(), time.Duration(c.hold.Load()))
	}
	if r.Method == http.MethodGet || r.Context().Err() != nil || c.writes.Allow() {
		return c.Consul.RoundTrip(r)
	}
	answer := httptest.NewRecorder()
	http.Error(answer, "rate limit exceeded for operation that can only be performed by the leader, try again later", http.StatusServiceUnavailable)
	return answer.Result(), nil
}

// startSession returns once the session has been made.
func startSession(t *testing.T) *limitedConsul {
	c := &limitedConsul{Consul: model.Start(model.Options{}), writes: rate.NewLimiter(rate.Inf, 1)}
	conn, err := connect.Through(c)
	if err != nil {
		t.Fatal(err)
	}
	env := &store.Env{Consul: consul.New(conn, func(error) {}), Log: slog.New(slog.DiscardHandler), Metrics: metrics.New(nil)}
	c.session = newSession(env, "test", func(error) { c.streamsEnd.Store(true) })
	var running sync.WaitGroup
	running.Go(func() { c.session.run(t.Context()) })
	t.Cleanup(running.Wait)
	if err := c.session.await(t.Context()); err != nil {
		t.Fatal(err)
	}
	return c
}

// expectUnbroken fails if the writer is ever not ready, or starts timing leases afresh.
func (c *limitedConsul) expectUnbroken(t *testing.T, period time.Duration) {
	t.Helper()
	since := c.session.watched()
	for start := time.Now(); time.Since(start) < period; time.Sleep(50 * time.Millisecond) {
		if err := c.session.await(t.Context()); err != nil || c.streamsEnd.Load() || !c.session.watched().Equal(since) {
			t.Fatalf("after %v: error %v, streams ended %t, timing began %v ago", time.Since(start), err, c.streamsEnd.Load(), time.Since(c.session.watched()))
		}
	}
}

func TestTransactionsAndRenewalsShareALowRateLimit(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := startSession(t)
		c.writes.SetLimit(1)
		var committed atomic.Int32
		var writing sync.WaitGroup
		t.Cleanup(writing.Wait)
		for range 12 {
			writing.Go(func() {
				for t.Context().Err() == nil {
					_, err := c.session.env.Consul.Commit(t.Context(), consul.NewTxn(consul.SetKey("key", nil, "")))
					if err != nil && context.Cause(t.Context()) == nil {
						t.Error(err)
						return
					}
					committed.Add(1)
				}
			})
		}
		c.expectUnbroken(t, 10*time.Minute)
		if got := committed.Load(); got < 300 {
			t.Errorf("transactions got %d of 600 writes", got)
		}
	})
}

func TestARenewalThatIsHeldUpIsNoBreak(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := startSession(t)
		c.hold.Store(int64(4 * time.Second))
		c.expectUnbroken(t, time.Minute)
		c.hold.Store(0)
		time.Sleep(5500 * time.Millisecond)
		c.hold.Store(int64(time.Minute)) // One runs into its timeout.
		c.expectUnbroken(t, 2*time.Second)
		c.hold.Store(0)
		c.expectUnbroken(t, time.Minute)
	})
}

func TestStreamsLeaveBeforeARateLimitEndsTheSession(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := startSession(t)
		c.writes.SetLimit(0)
		c.writes.SetBurst(0)
		c.expectUnbroken(t, 9*time.Second)
		time.Sleep(8 * time.Second)
		err := c.session.await(t.Context())
		if err == nil || !strings.Contains(err.Error(), "request_limits") || !c.streamsEnd.Load() || len(c.State().Sessions) != 1 {
			t.Errorf("error %v, streams ended %t, sessions %v", err, c.streamsEnd.Load(), c.State().Sessions)
		}
	})
}
