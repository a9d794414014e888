package e2e

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/stack"
)

// consulTimeout is how long the writer waits for the answer to a transaction.
const consulTimeout = 10 * time.Second

func removal(name string) *rollcallv1.ServiceUpdate {
	return &rollcallv1.ServiceUpdate{Service: "default/" + name, State: &rollcallv1.ServiceUpdate_Removal{Removal: &rollcallv1.Removal{}}}
}

func (s *stream) expectEnd(code codes.Code) {
	s.t.Helper()
	if end := s.awaitEnd(); end.Code() != code {
		s.t.Fatalf("the stream ended with %v, want %v", end, code)
	}
}

func TestAStreamThatALoadBalancerEndsComesBack(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*stack.Proxy){"closed": (*stack.Proxy).Drop, "blackholed": (*stack.Proxy).Blackhole} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			c, balancer := w.cluster("east"), w.proxy(w.writer().Address)
			c.deploy("web", "192.0.2.1")
			c.watcher(balancer.Address)
			w.await("web", passing("192.0.2.1")...)
			before := w.catalog()
			w.observe("web")

			connections, _ := balancer.Connections()
			fault(balancer)
			c.deploy("web", "192.0.2.1", "192.0.2.2")
			w.await("web", passing("192.0.2.1", "192.0.2.2")...)
			w.expectUntouched(before)
			if now, _ := balancer.Connections(); now == connections {
				t.Error("the change came over the old connection")
			}
		})
	}
}

func TestAReplacedStreamsEndTouchesNothing(t *testing.T) {
	t.Parallel()
	for _, where := range []string{"same writer", "other writer"} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			first := w.writer()
			second := first
			if where == "other writer" {
				second = w.writer()
			}
			web := service("web", "192.0.2.1")
			old := w.connect(first.Address, hello("east")).snapshot(web).awaitAck()
			current := w.connect(second.Address, hello("east")).snapshot(web).awaitAck()
			before := w.catalog()

			old.delta(removal("web")).expectEnd(codes.Aborted)
			current.delta(service("cart", "192.0.2.2")).awaitAck()
			w.expectUntouched(before)
			first.awaitCluster("east", "connected", (*rollcallv1.Cluster).GetConnected)
		})
	}
}

func TestAPausedWriterWritesNothingWhenItWakes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	consul := w.consulGateway()
	sleeper, successor := w.writerVia(consul.URL), w.writer()
	web, cart := service("web", "192.0.2.1"), service("cart", "192.0.2.2")
	old := w.connect(sleeper.Address, hello("east")).snapshot(web, cart).awaitAck()
	before := w.catalog()
	w.observe("web", "cart")

	// It falls asleep with a removal on its way and an empty snapshot in its socket.
	late := w.hold(consul, writesCatalog)
	old.delta(removal("web"))
	eventually(t, late.reached)
	sleeper.Pause()
	old.snapshot()
	current := w.connect(successor.Address, hello("east")).snapshot(web, cart).awaitAck()
	time.Sleep(consulTimeout)

	late.open()
	sleeper.Resume()
	if end := old.awaitEnd(); end.Code() != codes.Aborted && end.Code() != codes.Unavailable {
		t.Errorf("the paused writer's stream ended with %v", end)
	}
	sleeper.stop()
	eventually(t, consul.answeredAll)
	current.delta(service("search", "192.0.2.3")).awaitAck()
	w.expectUntouched(before)
}

func TestARequestThatTimedOutCannotCommitLater(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, consul := w.cluster("east"), w.consulGateway()
	c.deploy("web", "192.0.2.1")
	c.watcher(w.writerVia(consul.URL, "--audit-interval=1h").Address)
	w.await("web", passing("192.0.2.1")...)

	late := w.hold(consul, func(r request) bool { return strings.Contains(r.body, "192.0.2.66") })
	c.deploy("web", "192.0.2.1", "192.0.2.66")
	eventually(t, late.reached)
	c.deploy("web", "192.0.2.2")
	w.await("web", passing("192.0.2.2")...)

	late.open()
	eventually(t, consul.answeredAll)
	throughout(t, time.Second, w.has("web", passing("192.0.2.2")...))
}

func TestACopyOfAClustersValuesIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	original, copied, writer := w.cluster("east"), w.cluster("east"), w.writer()
	original.deploy("web", "192.0.2.1")
	copied.deploy("cart", "192.0.2.2")
	watcher := original.watcher(writer.Address, "--lease-ttl=3s")
	uid := writer.awaitSynced("east", time.Time{}).GetUid()
	if uid == "" {
		t.Fatal("the cluster has no UID")
	}
	before := w.catalog()

	copied.watcher(writer.Address).awaitLog("east", uid)
	// Stale is not enough: the original may yet return.
	watcher.Kill()
	writer.awaitStale("east")
	w.open(w.dial(writer.Address), hello("east")).expectEnd(codes.AlreadyExists)
	check(t, w.has("cart")())
	w.expectUntouched(before)
}

func TestTwoWatchersWithoutAnElectionDoNotTakeTurns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, writer := w.cluster("east"), w.writer()
	c.deploy("web", "192.0.2.1")
	c.watcher(writer.Address, "--lease-ttl=6s", "--consul-k8s-tag=older")
	writer.awaitSynced("east", time.Time{})
	tagged := func(tag string) func() error {
		return func() error { return sameSet("tags", []string{tag}, w.instances("web")[0].Service.Tags) }
	}

	newer := c.watcher(writer.Address, "--lease-ttl=6s", "--consul-k8s-tag=newer")
	eventually(t, tagged("newer"))
	throughout(t, 3*time.Second, tagged("newer"))
	newer.Kill()
	eventually(t, tagged("older"))
}
