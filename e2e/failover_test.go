package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

// ready is a condition: the process answers its readiness probe.
func (d *daemon) ready() error {
	status, body, err := d.get("/readyz")
	if err == nil && status != http.StatusOK {
		return fmt.Errorf("/readyz: %d %s", status, body)
	}
	return err
}

// electedFlags make a watcher elect a leader in the cluster's namespace.
func (c *cluster) electedFlags() []string {
	return []string{"--leader-elect", "--leader-elect-namespace", c.namespace}
}

// expectFailover bounds the time from a fault until a change made right after
// it is in Consul. That change must be all that is written.
func expectFailover(c *cluster, consul *gateway, bound time.Duration, fault func()) {
	w := c.world
	w.t.Helper()
	before, writes := w.catalog(), consul.count(writesCatalog)
	start := time.Now()
	fault()
	c.apply(kube.Slice("cart", kube.Ready("192.0.2.3")), kube.Service("cart"))
	within(w.t, bound-time.Since(start), w.has("cart", passing("192.0.2.3")...))
	w.t.Logf("failover took %v", time.Since(start).Round(time.Millisecond))

	w.expectUntouched(before)
	for _, write := range consul.all(writesCatalog)[writes:] {
		if strings.Contains(write.body, `"web"`) {
			w.t.Errorf("an instance was written again: %s", write.body)
		}
	}
}

// The bounds hold only on a machine that is not overloaded, so these run beside
// each other but no other test.
func TestFailoverBounds(t *testing.T) {
	t.Run("killed writer", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		c, consul := w.cluster("east"), w.consulGateway()
		c.deploy("web", "192.0.2.1", "192.0.2.2")
		one, two := w.writerVia(consul.URL), w.writerVia(consul.URL)
		c.watcher(one.Address + "," + two.Address)
		w.await("web", passing("192.0.2.1", "192.0.2.2")...)
		serving := one
		if one.awaitCluster("east", "connected", (*rollcallv1.Cluster).GetConnected).GetStream() == nil {
			serving = two
		}
		expectFailover(c, consul, 3*time.Second, serving.Kill)
	})

	for name, test := range map[string]struct {
		bound time.Duration
		fault func(*daemon)
	}{
		"stopped leader": {3 * time.Second, (*daemon).stop},
		"killed leader":  {20 * time.Second, (*daemon).Kill},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			c, consul := w.cluster("east"), w.consulGateway()
			c.deploy("web", "192.0.2.1", "192.0.2.2")
			writer := w.writerVia(consul.URL)
			leader := c.watcher(writer.Address, c.electedFlags()...)
			writer.awaitSynced("east", time.Time{})
			eventually(t, c.watcher(writer.Address, c.electedFlags()...).ready)
			expectFailover(c, consul, test.bound, func() { test.fault(leader) })
		})
	}
}

func TestAStandbyLeavesTheStreamToTheLeaderAndAPausedLeaderYields(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, writer := w.cluster("east"), w.writer()
	c.deploy("web", "192.0.2.1")
	leader := c.watcher(writer.Address, c.electedFlags()...)
	first := writer.awaitSynced("east", time.Time{})
	w.observe("web")
	keepsStream := func(of *rollcallv1.Cluster) func() error {
		if of.GetTerm() == nil {
			t.Fatalf("there is no term to compare in %v", of)
		}
		return func() error {
			now, err := writer.describeCluster("east")
			if err == nil && !proto.Equal(now.GetTerm(), of.GetTerm()) {
				return fmt.Errorf("the stream passed from %v to %v", of, now)
			}
			return err
		}
	}

	standby := c.watcher(writer.Address, c.electedFlags()...)
	eventually(t, standby.ready)
	throughout(t, 2*time.Second, keepsStream(first))

	paused := time.Now()
	leader.Pause()
	c.deploy("web", "192.0.2.1", "192.0.2.2")
	second := writer.awaitSynced("east", paused)
	w.observe("web")
	leader.Resume()
	throughout(t, 3*time.Second, keepsStream(second))

	// The former leader is a standby now.
	standby.stop()
	c.deploy("web", "192.0.2.1", "192.0.2.2", "192.0.2.3")
	w.await("web", passing("192.0.2.1", "192.0.2.2", "192.0.2.3")...)
}
