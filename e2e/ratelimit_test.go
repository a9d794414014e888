package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/stack/consul"
)

// everyOtherLimited returns the address of a proxy that turns away every second
// read, transaction and request for a session, as Consul's rate limits do.
func (w *world) everyOtherLimited() string {
	forward := w.consulGateway()
	var reads, transactions, others atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(to http.ResponseWriter, r *http.Request) {
		count := &others
		if r.Method == http.MethodGet {
			count = &reads
		} else if r.URL.Path == "/v1/txn" {
			count = &transactions
		}
		switch n := count.Add(1); {
		case n%2 == 0:
			forward.ServeHTTP(to, r)
		case n%4 == 1 && r.Method != http.MethodGet:
			http.Error(to, "rate limit exceeded for operation that can only be performed by the leader, try again later", http.StatusServiceUnavailable)
		default:
			http.Error(to, "rate limit exceeded, try again later or against a different server", http.StatusTooManyRequests)
		}
	}))
	w.t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestARateLimitOnlySlowsTheWriterDown(t *testing.T) {
	t.Parallel()
	t.Run("by a proxy", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		expectOnlySlower(w, w.everyOtherLimited(), 300)
	})
	for name, servers := range map[string]int{"by the leader": 1, "through a follower": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hasLimits, err := consul.AtLeast(t.Context(), 1, 15)
			check(t, err)
			if !hasLimits {
				t.Skip("request limits came with Consul 1.15; set STACK_CONSUL")
			}
			limits := map[string]any{"request_limits": map[string]any{"mode": "enforcing", "write_rate": 1}}
			w := newWorldWith(t, consul.Options{Servers: servers, Config: map[string]any{"limits": limits}})
			leader, err := w.consul.Leader()
			check(t, err)
			address := leader.URL
			for _, server := range w.consul.Servers {
				if server != leader {
					address = server.URL
				}
			}
			expectOnlySlower(w, address, 1200)
		})
	}
}

// expectOnlySlower registers instances through a rate-limited address, and
// compares the node reads with those of the same work without a limit.
func expectOnlySlower(w *world, limited string, instances int) {
	t := w.t
	const nodeReads, errorsTotal = "rollcall_writer_node_reads_total", "rollcall_writer_errors_total"
	c := w.cluster("east")
	for first := 0; first < instances; first += 100 {
		c.deploy(fmt.Sprintf("web-%d", first), podIPs(first, 100)...)
	}
	unlimited := newWorld(t).writer("--audit-interval=1h")
	eventually(t, unlimited.ready)
	first := c.watcher(unlimited.Address)
	first.awaitLog("the catalog is in sync")
	first.Kill()

	spare := w.consulGateway()
	writer := w.writerVia(limited+","+spare.URL, "--audit-interval=1h")
	eventually(t, writer.ready)
	watcher := c.watcher(writer.Address)
	eventually(t, func() error {
		check(t, writer.ready())
		if watcher.countLog("the catalog is in sync") == 0 {
			return fmt.Errorf("%v instances are written", writer.metric("rollcall_writer_changes_total"))
		}
		return nil
	})

	turnedAway := writer.metric(errorsTotal, `kind="rate_limited"`)
	t.Logf("%v requests were turned away; %v node reads", turnedAway, writer.metric(nodeReads))
	if logged := writer.countLog("slowing down"); len(w.consul.Servers) == 1 && (turnedAway == 0 || logged != 1) {
		t.Errorf("%v requests were turned away, with %d log lines", turnedAway, logged)
	}
	for what, count := range map[string]float64{
		"unknown outcomes":            writer.metric(errorsTotal, `kind="unavailable"`),
		"further node reads":          writer.metric(nodeReads) - unlimited.metric(nodeReads),
		"requests to another address": float64(spare.count(anyRequest)),
		"losses of contact":           float64(writer.countLog("no contact")),
		"failed streams":              watcher.metric("rollcall_watcher_stream_failures_total"),
		"missing instances":           float64(instances) - writer.metric("rollcall_writer_changes_total"),
	} {
		if count != 0 {
			t.Errorf("%s: %v", what, count)
		}
	}
}
