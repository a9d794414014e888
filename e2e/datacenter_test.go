package e2e

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/stack/consul"
)

const refusedWriters = "rollcall_watcher_refused_writers"

func TestAWriterTakesTheLeastSessionTTLThatConsulAllows(t *testing.T) {
	t.Parallel()
	w := newWorldWith(t, consul.Options{Config: map[string]any{"session_ttl_min": "15s"}})
	writer := w.writer()
	w.connect(writer.Address, hello("east")).snapshot(service("web", "192.0.2.1")).awaitAck()
	w.await("web", passing("192.0.2.1")...)
	w.cli(writer.Address)("purge", "east").exits(t, 1, "wait 30s")
	if count := writer.countLog("no contact"); count > 0 {
		t.Errorf("%d losses of contact are logged", count)
	}
}

func TestAWriterServesAnotherDatacenterThanItsAgents(t *testing.T) {
	t.Parallel()
	near, far := newWorldWith(t, consul.Options{Name: "near"}), newWorldWith(t, consul.Options{Name: "far"})
	check(t, near.consul.Federate(t.Context(), far.consul))

	for _, name := range []string{"web", "cart"} { // The second writer finds the session's node.
		writer := near.writer("--consul-datacenter", " FAR ")
		near.connect(writer.Address, hello(name)).snapshot(service(name, "192.0.2.1")).awaitAck()
		if node := far.await(name, passing("192.0.2.1")...)[0].Node; node.Datacenter != "far" {
			t.Errorf("node %s claims to be in datacenter %q", node.Node, node.Datacenter)
		}
	}
	check(t, near.hasNothingLeft())

	viaClient := near.writerVia(near.consul.ClientAgent(t), "--consul-datacenter=far")
	misspelt := near.writer("--consul-datacenter=afar")
	eventually(t, func() error { // Consul 1.7 allows this, and 1.16 does not.
		if viaClient.countLog("a client agent makes no session in another datacenter") > 0 {
			return nil
		}
		return viaClient.ready()
	})
	t.Logf("through a client agent: %v", viaClient.ready())
	misspelt.awaitLog("knows no server of datacenter", "afar")
	if count := misspelt.countLog("cannot reach Consul"); count > 0 {
		t.Error("the log blames the network")
	}
}

func TestAWriterStaysInItsDatacenterWhenItFailsOver(t *testing.T) {
	t.Parallel()
	home, other := newWorld(t), newWorldWith(t, consul.Options{Name: "other"})
	path := home.proxy(home.consul.Address)
	writer := home.writerVia(path.Address + "," + other.consul.Address)
	eventually(t, writer.ready)
	path.Retarget("")
	path.Drop()
	writer.awaitLog("knows no server of datacenter", "dc1")
	if sessions, _, err := other.consul.Client.Session().List(nil); err != nil || len(sessions) > 0 {
		t.Errorf("the other datacenter has the sessions %v; error %v", sessions, err)
	}
}

func TestAWriterWithTheShippedPolicyKnowsItsDatacenter(t *testing.T) {
	t.Parallel()
	w := newGuardedWorld(t)
	writer := w.writerHolding(shippedPolicy(t))
	eventually(t, writer.ready)
	conn, greeting := w.dial(writer.Address), hello("east")

	greeting.Datacenter = "dc2"
	if end := w.open(conn, greeting).awaitEnd(); end.Code() != codes.FailedPrecondition || !containsAll(end.Message(), `"dc1"`, `"dc2"`) {
		t.Errorf("the stream ended with %v", end)
	}
	check(t, w.hasNothingLeft())

	greeting.Datacenter = " DC1"
	check(t, w.open(conn, greeting).receiveUntil(func(r *rollcallv1.SyncResponse) bool { return r.GetWelcome().GetDatacenter() == "dc1" }))
}

func TestAClusterStaysInItsDatacenter(t *testing.T) {
	t.Parallel()
	home, other := newWorld(t), newWorldWith(t, consul.Options{Name: "other"})
	c, first, second := home.cluster("east"), home.writer(), other.writer()
	both := first.Address + "," + second.Address
	c.deploy("web", "192.0.2.1")
	eventually(t, first.ready)
	eventually(t, second.ready)

	// Nothing says where a new cluster belongs, but the flag.
	watcher := c.watcher(both)
	watcher.awaitLog("different Consul datacenters", "dc1", "other", "--consul-datacenter")
	eventually(t, watcher.counts(refusedWriters, 2))
	watcher.Kill()
	check(t, home.hasNothingLeft())
	watcher = c.watcher(both, "--consul-datacenter", "DC1")
	home.await("web", passing("192.0.2.1")...)
	watcher.Kill()

	// A restarted watcher finds the cluster, and stays while that writer restarts.
	restarted := time.Now()
	watcher = c.watcher(both)
	first.awaitSynced("east", restarted)
	first.stop()
	watcher.awaitLog("FailedPrecondition", "dc1", "other", "--consul-datacenter")
	eventually(t, watcher.counts(refusedWriters, 1))

	// One that starts meanwhile waits.
	watcher.restart()
	watcher.awaitLog("waiting for the others")
	restarted = time.Now()
	first.restart()
	first.awaitSynced("east", restarted)
	check(t, other.hasNothingLeft())
}

func TestAStandbyKnowsTheDatacenterBeforeItLeads(t *testing.T) {
	t.Parallel()
	home, other := newWorld(t), newWorldWith(t, consul.Options{Name: "other"})
	c, first, second := home.cluster("east"), home.writer(), other.writer()
	eventually(t, second.ready)
	leader := c.watcher(first.Address, c.electedFlags()...)
	first.awaitSynced("east", time.Time{})
	standby := c.watcher(first.Address+","+second.Address, c.electedFlags()...)
	standby.awaitLog("refusing a writer of another Consul datacenter", "dc1", "other")

	first.stop()
	leader.stop()
	standby.awaitLog("FailedPrecondition", "dc1", "other")
	check(t, other.hasNothingLeft())
}
