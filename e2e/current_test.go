package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

// These tests make a watcher's view wrong while every request succeeds.

const viewChecks = "rollcall_watcher_view_checks_total"

func TestResyncRepairsAStalledWatch(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, writer := w.cluster("east"), w.writer()
	c.deploy("web", "192.0.2.1")
	proxy := c.balancer()
	watcher := c.watcher(writer.Address, "--kubeconfig", proxy.kubeconfig)
	w.await("web", passing("192.0.2.1")...)

	lists := proxy.wholeLists.Load()
	w.cli(writer.Address)("resync", "east").exits(t, 0)
	if more := proxy.wholeLists.Load() - lists; more != 0 || lists == 0 {
		t.Errorf("a resync of a right view made %d lists of whole objects, and the start %d", more, lists)
	}

	// The resync has replaced the watches, and the new ones must be open to be stalled.
	c.deploy("web", "192.0.2.2")
	w.await("web", passing("192.0.2.2")...)
	proxy.stall("endpointslices")
	c.deploy("web", "192.0.2.3")
	throughout(t, time.Second, w.has("web", passing("192.0.2.2")...))

	w.cli(writer.Address)("resync", "east").exits(t, 0)
	check(t, w.has("web", passing("192.0.2.3")...)())
	watcher.awaitLog("the view of the cluster was wrong", "endpointslices", "proxy")
	check(t, watcher.counts(viewChecks, 1, `result="wrong"`)())
	c.deploy("web", "192.0.2.4")
	w.await("web", passing("192.0.2.4")...)
}

func TestARestoreOfEtcdIsFollowedUnderTheHold(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, etcd := w.restorableCluster("east")
	writer := w.writer()
	c.deploy("web", "192.0.2.1")
	backup, err := etcd.Backup(w.dir)
	check(t, err)
	c.deploy("web", "192.0.2.2")
	for i := range 12 {
		c.deploy(fmt.Sprint("s", i), "192.0.2.9")
	}
	watcher := c.watcher(writer.Address)
	eventually(t, w.holds(13))

	// The API server is left running, so its watch cache keeps what was undone.
	newest := c.advance()
	check(t, etcd.Restore(t.Context(), backup))
	watcher.awaitLog("etcd is behind", "restart every API server")
	eventually(t, func() error {
		if watcher.countLog("watch cache is ahead of etcd")+watcher.countLog("cannot follow", "etcd is behind") == 0 {
			return errors.New("the watcher says nothing of the watch cache")
		}
		return nil
	})
	// With a newer etcd, lists come from that cache too, and only a restart helps.
	if watcher.countLog("watch cache is ahead of etcd") == 0 {
		for c.advance() <= newest {
			continue
		}
		watcher.awaitLog("as they were before etcd was restored", "restart every API server")
		check(t, watcher.answers("/readyz", http.StatusServiceUnavailable)())
		check(t, c.Restart(t.Context()))
	}
	w.await("web", passing("192.0.2.1")...)
	if hold := writer.awaitHold("east"); hold.GetServiceCount() != 12 {
		t.Errorf("the hold is %v, want 12 Services", hold)
	}
	throughout(t, time.Second, w.has("web", passing("192.0.2.1")...))

	// A watch of the old cache would not bring this change.
	c.apply(kube.Service("cart"), kube.Slice("cart", kube.Ready("192.0.2.3")))
	w.await("cart", passing("192.0.2.3")...)
	check(t, w.holds(14)())
}

func TestARestoreBehindALoadBalancerIsFollowed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first, etcd := w.restorableCluster("east")
	first.deploy("web", "192.0.2.1")
	second := first.restoredBeside(etcd)
	first.deploy("web", "192.0.2.2")
	first.advancePast(second)
	first.deploy("cart", "192.0.2.3")
	balancer := first.balancer()
	first.watcher(w.writer().Address, "--kubeconfig", balancer.kubeconfig)
	eventually(t, w.holds(2))
	// A watch that ends within a second is not resumed, which would hide the fault.
	const lasting = 1500 * time.Millisecond

	t.Log("the version goes back")
	time.Sleep(lasting)
	balancer.switchTo(second)
	w.await("web", passing("192.0.2.1")...)
	w.await("cart")

	t.Log("the version has caught up before the watcher looks")
	second.advancePast(first)
	second.deploy("web", "192.0.2.4")
	second.deploy("shop", "192.0.2.5")
	w.await("shop", passing("192.0.2.5")...)
	first.advancePast(second)
	time.Sleep(lasting)
	balancer.switchTo(first)
	w.await("web", passing("192.0.2.2")...)
	w.await("cart", passing("192.0.2.3")...)
	w.await("shop")
}
