package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

func (c catalog) of(clusterID string) catalog {
	own := maps.Clone(c)
	maps.DeleteFunc(own, func(_ string, e *api.ServiceEntry) bool { return e.Service.Meta["rollcall-cluster"] != clusterID })
	return own
}

func expectDistinctIDs(t *testing.T, entries []*api.ServiceEntry) {
	t.Helper()
	seen := map[string]bool{}
	for _, entry := range entries {
		for _, id := range []string{"instance " + entry.Service.ID, "check " + entry.Checks[0].CheckID} {
			if seen[strings.ToLower(id)] {
				t.Errorf("%s is there twice", id)
			}
			seen[strings.ToLower(id)] = true
		}
	}
}

func TestClustersLeaveAlikeInstancesAlone(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"own nodes": nil, "shared node": {"--consul-node-name=shared"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			east, west, writer := w.cluster("east"), w.cluster("west"), w.writer()
			// The same name, tag, namespace and pod address.
			east.deploy("web", "192.0.2.1")
			west.deploy("web", "192.0.2.1")
			watcher := east.watcher(writer.Address, flags...)
			west.watcher(writer.Address, flags...)
			expectDistinctIDs(t, w.await("web", "192.0.2.1:8080 passing", "192.0.2.1:8080 passing"))

			own := slices.Collect(maps.Values(w.catalog().of("east")))[0]
			w.register(own.Node.Node, &api.AgentService{
				ID: "by-hand", Service: "web", Tags: []string{"k8s"}, Address: "192.0.2.8", Port: 8080,
				Meta: map[string]string{"external-source": "kubernetes", "external-k8s-ns": w.namespace},
			})
			// East's mark makes nothing its own on a node that is not.
			w.register("elsewhere", &api.AgentService{ID: own.Service.ID, Service: "web", Tags: []string{"k8s"}, Address: "192.0.2.9", Port: 8080, Meta: own.Service.Meta})
			others := w.catalog()
			delete(others, own.Node.Node+"/"+own.Service.ID)
			remaining := []string{"192.0.2.1:8080 passing", "192.0.2.8:8080 unchecked", "192.0.2.9:8080 unchecked"}

			east.deploy("web", "192.0.2.2")
			w.await("web", append(remaining, "192.0.2.2:8080 passing")...)
			east.delete(kube.Service("web"))
			w.await("web", remaining...)
			restarted := time.Now()
			watcher.restart()
			writer.awaitSynced("east", restarted)
			w.expectUntouched(others)
		})
	}
}

func TestClustersWithOneIngressHostGetDistinctIDs(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	writer := w.writer()
	for _, c := range []*cluster{w.cluster("east"), w.cluster("west")} {
		c.deploy("web", "192.0.2.1")
		c.apply(kube.Ingress("web", "shop.example.com", "web", "203.0.113.1"))
		c.watcher(writer.Address, "--enable-ingress", "--consul-node-name=shared")
	}
	expectDistinctIDs(t, w.await("web", "shop.example.com:80 passing", "shop.example.com:80 passing"))
}

func TestNamesThatCollideWithTheSuffixGetDistinctIDs(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.cluster("east")
	other := c.in("b-" + w.namespace)
	c.deploy("a-b", "192.0.2.1")
	other.deploy("a", "192.0.2.1")
	watcher := c.watcher(w.writer().Address, "--add-k8s-namespace-suffix", "--allow-k8s-namespace", other.namespace)

	shared := "a-b-" + w.namespace
	expectDistinctIDs(t, w.await(shared, "192.0.2.1:8080 passing", "192.0.2.1:8080 passing"))
	watcher.awaitLog("WARN", shared)
	c.delete(kube.Service("a-b"))
	if got := w.await(shared, "192.0.2.1:8080 passing")[0].Service.Meta["rollcall-service"]; got != other.namespace+"/a" {
		t.Errorf("the instance that stayed is of %s", got)
	}
}

func TestAnAgentsNodeIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.cluster("east")
	c.deploy("web", "192.0.2.1")
	c.watcher(w.writer().Address, "--consul-node-name", w.consul.Node).awaitLog(w.consul.Node, "anti-entropy")
	check(t, w.has("web")())
}

func TestAnExistingNodeIsNotRewritten(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	_, err := w.consul.Client.Catalog().Register(&api.CatalogRegistration{
		ID: "11111111-2222-3333-4444-555555555555", Node: "K8s-Sync-East", Address: "203.0.113.7", NodeMeta: map[string]string{"owner": "platform"},
		Service: &api.AgentService{Service: "by-hand"},
	}, nil)
	check(t, err)
	before := w.catalog()

	w.connect(w.writer().Address, hello("east")).snapshot(service("web", "192.0.2.1")).awaitAck()
	check(t, w.has("web", "192.0.2.1:8080 passing")())
	check(t, sameSet("nodes", []string{"K8s-Sync-East"}, w.nodes()))
	w.expectUntouched(before)
}

func TestAnInstanceKeepsItsIDAndOfDuplicatesTheOldestStays(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.connect(w.writer("--audit-interval=1h").Address, hello("east")).snapshot(service("web", "192.0.2.1")).awaitAck()
	original := w.instances("web")[0]
	for _, id := range []string{"z-oldest", "a-newer"} {
		duplicate := *original.Service
		duplicate.ID = id
		w.register(original.Node.Node, &duplicate)
	}
	_, err := w.consul.Client.Catalog().Deregister(&api.CatalogDeregistration{Node: original.Node.Node, ServiceID: original.Service.ID}, nil)
	check(t, err)
	oldest := w.catalog()[original.Node.Node+"/z-oldest"].Service

	s.snapshot(service("web", "192.0.2.1")).awaitAck()
	check(t, w.has("web", "192.0.2.1:8080 passing")())
	if got := w.instances("web")[0].Service; got.ID != oldest.ID || got.CreateIndex != oldest.CreateIndex {
		t.Errorf("%s, created at %d, stayed; want %s, created at %d", got.ID, got.CreateIndex, oldest.ID, oldest.CreateIndex)
	}
}

// spread is a condition: the nodes hold exactly so many instances, as "NODE=COUNT".
func (w *world) spread(want ...string) func() error {
	return func() error {
		counts := map[string]int{}
		for _, entry := range w.catalog() {
			counts[entry.Node.Node]++
		}
		var got []string
		for node, count := range counts {
			got = append(got, fmt.Sprintf("%s=%d", node, count))
		}
		return sameSet("instances per node", want, got)
	}
}

func TestInstancesSpillAndNeverMoveForBalance(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, writer := w.cluster("east"), w.writer()
	c.apply(kube.Slice("first", kube.Pods(0, 3)...), kube.Service("first"))
	watcher := c.watcher(writer.Address, "--node-capacity=3")
	eventually(t, w.spread("k8s-sync-east=3"))
	c.apply(kube.Slice("second", kube.Pods(10, 4)...), kube.Service("second"))
	eventually(t, w.spread("k8s-sync-east=3", "k8s-sync-east--2=3", "k8s-sync-east--3=1"))
	spilled := catalog{}.add(w.instances("second"))

	c.delete(kube.Service("first"))
	w.await("first")
	restarted := time.Now()
	watcher.restart()
	writer.awaitSynced("east", restarted)
	w.expectUntouched(spilled)

	c.deploy("third", "192.0.2.1")
	eventually(t, w.spread("k8s-sync-east=1", "k8s-sync-east--2=3", "k8s-sync-east--3=1"))
}

func TestOnlyTheDefaultNodeSpillsByDefault(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	writer, named := w.writer(), hello("west")
	named.NodeName = "named"
	w.connect(writer.Address, hello("east")).snapshot(service("web", podIPs(0, 1001)...)).awaitAck()
	w.connect(writer.Address, named).snapshot(service("web", podIPs(0, 1001)...)).awaitAck()
	check(t, w.spread("k8s-sync-east=1000", "k8s-sync-east--2=1", "named=1001")())
}

func podIPs(first, count int) []string {
	addresses := make([]string, count)
	for i := range addresses {
		addresses[i] = kube.PodIP(first + i)
	}
	return addresses
}

// passing describes ready pods as world.has expects them.
func passing(addresses ...string) []string {
	described := make([]string, len(addresses))
	for i, address := range addresses {
		described[i] = address + ":8080 passing"
	}
	return described
}
