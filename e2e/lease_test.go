package e2e

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"google.golang.org/protobuf/types/known/durationpb"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/testbed/stack"
	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

const (
	shortTTL     = 3 * time.Second
	shortTTLFlag = "--lease-ttl=3s"
)

// awaitNoTrace waits until no instance, node or key is left.
func (w *world) awaitNoTrace() {
	w.t.Helper()
	eventually(w.t, func() error { return sameSet("nodes and keys", nil, append(w.nodes(), w.keys()...)) })
}

func TestAStaleClusterIsMarkedAndReturns(t *testing.T) {
	t.Parallel()
	for action, status := range map[string]string{"keep": "passing", "warning": "warning", "critical": "critical"} {
		t.Run(action, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			c, consul := w.cluster("east"), w.consulGateway()
			c.apply(kube.Service("web"), kube.Slice("web", kube.Ready("192.0.2.1")), kube.Service("cart"), kube.Slice("cart", kube.NotReady("192.0.2.2")))
			writer := w.writerVia(consul.URL)
			watcher := c.watcher(writer.Address, shortTTLFlag, "--on-stale="+action, "--expire-after=0")
			writer.awaitSynced("east", time.Time{})
			web, notReady := w.instances("web")[0], catalog{}.add(w.instances("cart"))
			w.observe("web", "cart")

			watcher.Kill()
			if expiry := writer.awaitStale("east").GetExpiresAt(); expiry != nil {
				t.Errorf("a cluster that never expires does at %v", expiry.AsTime())
			}
			w.await("web", "192.0.2.1:8080 "+status)
			throughout(t, time.Second, w.has("web", "192.0.2.1:8080 "+status))

			returned := time.Now()
			watcher.restart()
			if state := writer.awaitSynced("east", returned).GetState(); state != rollcallv1.LeaseState_LEASE_STATE_LIVE {
				t.Errorf("after its return the cluster is %v", state)
			}
			now := w.await("web", passing("192.0.2.1")...)[0]
			if now.Service.ModifyIndex != web.Service.ModifyIndex || action == "keep" && now.Checks[0].ModifyIndex != web.Checks[0].ModifyIndex {
				t.Error("more was written than the checks that were marked")
			}
			w.expectUntouched(notReady)
		})
	}
}

func TestAnExpiredClusterLeavesNoTraceAndMayComeBack(t *testing.T) {
	t.Parallel()
	const expireAfter = 3 * time.Second
	w := newWorld(t)
	c, writer := w.cluster("east"), w.writer()
	c.deploy("web", podIPs(0, 3)...)
	watcher := c.watcher(writer.Address, shortTTLFlag, "--expire-after="+expireAfter.String(), "--node-capacity=2")
	eventually(t, w.spread("k8s-sync-east=2", "k8s-sync-east--2=1"))

	watcher.Kill()
	staleSince := writer.awaitStale("east").GetStaleSince().AsTime()
	w.await("web")
	if stale := time.Since(staleSince); stale < expireAfter {
		t.Errorf("the instances went after %v of being stale", stale)
	}
	w.awaitNoTrace()

	watcher.restart()
	w.await("web", passing(podIPs(0, 3)...)...)
}

func TestExpiryKeepsANodeThatOthersUse(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	writer := w.writer()
	join := func(id, node string, ttl time.Duration, services ...*rollcallv1.ServiceUpdate) *stream {
		h := hello(id)
		h.NodeName, h.Lease = node, &rollcallv1.LeasePolicy{Ttl: durationpb.New(ttl), ExpireAfter: durationpb.New(time.Second)}
		return w.connect(writer.Address, h).snapshot(services...).awaitAck()
	}
	join("stays", "shared", time.Hour, service("web", "192.0.2.1"))
	emptied := join("emptied", "claimed", time.Hour, service("web", "192.0.2.2")).delta(removal("web")).awaitAck()
	w.register("not-ours", &api.AgentService{Service: "placeholder"})
	_, err := w.consul.Client.Catalog().Deregister(&api.CatalogDeregistration{Node: "not-ours", ServiceID: "placeholder"}, nil)
	check(t, err)
	for i, node := range []string{"shared", "claimed", "not-ours", "alone", "with-guest"} {
		join(fmt.Sprint("gone-", i), node, 2*shortTTL, service("gone", "192.0.2.3"))
	}
	w.register("with-guest", &api.AgentService{Service: "guest"})
	others := catalog{}.add(w.instances("web")).add(w.instances("guest"))

	eventually(t, func() error {
		return sameSet("keys", []string{"rollcall/clusters/stays", "rollcall/clusters/emptied", "rollcall/nodes/shared", "rollcall/nodes/claimed"}, w.keys())
	})
	check(t, w.has("gone")())
	check(t, sameSet("nodes", []string{"shared", "claimed", "not-ours", "with-guest"}, w.nodes()))
	w.expectUntouched(others)
	emptied.delta(service("cart", "192.0.2.4")).awaitAck()
	check(t, w.has("cart", passing("192.0.2.4")...)())
}

func TestAnotherWriterExpiresTheClusterOfOneThatWasKilled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, killed := w.cluster("east"), w.writer()
	w.writer()
	c.deploy("web", "192.0.2.1")
	watcher := c.watcher(killed.Address, shortTTLFlag, "--on-stale=critical", "--expire-after=3s")
	w.await("web", passing("192.0.2.1")...)

	killed.Kill()
	watcher.Kill()
	w.await("web", "192.0.2.1:8080 critical")
	w.awaitNoTrace()
}

func TestTimeSpentStaleSurvivesTheWritersRestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, writer := w.cluster("east"), w.writer()
	c.deploy("web", "192.0.2.1")
	watcher := c.watcher(writer.Address, shortTTLFlag, "--expire-after=1h")
	w.await("web", passing("192.0.2.1")...)
	watcher.Kill()
	before := writer.awaitStale("east")
	if before.GetExpiresAt() == nil {
		t.Fatalf("the stale cluster has no expiry: %v", before)
	}

	writer.restart()
	if after := writer.awaitStale("east"); !after.GetExpiresAt().AsTime().Equal(before.GetExpiresAt().AsTime()) {
		t.Errorf("expiry moved from %v to %v", before.GetExpiresAt().AsTime(), after.GetExpiresAt().AsTime())
	}
}

// The outage is longer than the TTL and the expiry together, and the watcher
// never returns, so only the grace keeps the cluster.
func TestAWriterGivesGraceAfterItsOwnOutage(t *testing.T) {
	t.Parallel()
	const grace = shortTTL + rules.MaxReconnectDelay
	for _, outage := range []string{"stopped", "paused", "without Consul"} {
		t.Run(outage, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			c, consul := w.cluster("east"), w.proxy(w.consul.Address)
			c.deploy("web", "192.0.2.1")
			writer := w.writerVia(consul.Address)
			watcher := c.watcher(writer.Address, shortTTLFlag, "--on-stale=critical", "--expire-after=1s")
			w.await("web", passing("192.0.2.1")...)

			end := writer.restart
			switch outage {
			case "stopped":
				writer.stop()
			case "paused":
				writer.Pause()
				end = writer.Resume
			default:
				consul.Retarget("")
				consul.Drop()
				end = func() { consul.Retarget(w.consul.Address) }
			}
			watcher.Kill()
			time.Sleep(grace + time.Second)

			back := time.Now()
			end()
			eventually(t, func() error {
				if w.has("web", passing("192.0.2.1")...)() == nil {
					return errors.New("the cluster is still untouched")
				}
				return nil
			})
			if waited := time.Since(back); waited < grace {
				t.Errorf("the writer acted %v after its outage; want %v or more", waited, grace)
			}
			w.awaitNoTrace()
		})
	}
}

func TestAWatcherWithoutItsAPIServerDoesNotRenew(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*stack.Proxy){"closed": (*stack.Proxy).Drop, "blackholed": (*stack.Proxy).Blackhole} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			c, writer := w.cluster("east"), w.writer()
			apiServer := w.proxy(c.Address)
			kubeconfig, err := c.KubeconfigFor(apiServer.Address, c.Token)
			check(t, err)
			c.deploy("web", "192.0.2.1")
			c.watcher(writer.Address, "--kubeconfig", kubeconfig, shortTTLFlag, "--on-stale=warning")
			w.await("web", passing("192.0.2.1")...)
			w.observe("web")

			apiServer.Retarget("")
			fault(apiServer)
			c.deploy("web", "192.0.2.1", "192.0.2.2")
			w.await("web", "192.0.2.1:8080 warning")
			throughout(t, shortTTL, w.has("web", "192.0.2.1:8080 warning"))

			apiServer.Retarget(c.Address)
			apiServer.Drop()
			w.await("web", passing("192.0.2.1", "192.0.2.2")...)
		})
	}
}
