package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	discoveryv1 "k8s.io/api/discovery/v1"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

// expectNoCatalogWrite looks at the requests themselves, because a write that
// changes nothing leaves no trace in the catalog's indexes.
func expectNoCatalogWrite(t *testing.T, consul *gateway, during string, action func()) {
	t.Helper()
	before, requests := consul.count(writesCatalog), consul.count(anyRequest)
	action()
	if consul.count(anyRequest) == requests {
		t.Fatalf("%s: no request came through the gateway, so it would have shown no write", during)
	}
	if writes := consul.count(writesCatalog) - before; writes > 0 {
		t.Fatalf("%s: %d transactions wrote to the catalog", during, writes)
	}
}

func TestRestartsAndResyncsWriteNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, consul := w.cluster("east"), w.consulGateway()
	c.apply(
		kube.Service("web", kube.Annotation("consul.hashicorp.com/service-tags", "b,a"), kube.Annotation("consul.hashicorp.com/service-meta-team", "shop"),
			kube.Annotation("consul.hashicorp.com/service-weight", "7"), kube.Annotation("rollcall/per-port", "true")),
		kube.Slice("web", kube.Ready("192.0.2.1"), kube.NotReady("192.0.2.2")),
		kube.Service("edge", kube.LoadBalancer("203.0.113.1", "edge.example.com")),
	)
	writer := w.writerVia(consul.URL)
	watcher := c.watcher(writer.Address, "--resync-interval=1s", "--node-capacity=4")
	writer.awaitSynced("east", time.Time{})
	check(t, w.spread("k8s-sync-east=4", "k8s-sync-east--2=2")())
	check(t, consul.saw(1, writesCatalog)())
	before := w.catalog()
	w.observe("web", "web-http", "edge")

	for name, restart := range map[string]func(){
		"SIGTERM of the watcher": func() { watcher.stop(); watcher.restart() },
		"SIGKILL of the watcher": watcher.restart,
		"SIGTERM of the writer":  func() { writer.stop(); writer.restart() },
		"SIGKILL of the writer":  writer.restart,
	} {
		expectNoCatalogWrite(t, consul, name, func() {
			since := time.Now()
			restart()
			writer.awaitSynced("east", since)
		})
	}
	expectNoCatalogWrite(t, consul, "resyncs", func() { writer.awaitResyncs("east", watcher, 2) })
	expectNoCatalogWrite(t, consul, "SIGTERM of both", func() { writer.stop(); watcher.stop() })
	w.expectUntouched(before)
}

func TestWhatWasDeletedMeanwhileIsReaped(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, writer := w.cluster("east"), w.writer()
	c.deploy("web", "192.0.2.1")
	watcher := c.watcher(writer.Address)
	w.await("web", passing("192.0.2.1")...)
	survivor := w.catalog()

	for _, down := range [][]*daemon{{watcher}, {writer}, {watcher, writer}} {
		c.deploy("web", "192.0.2.1", "192.0.2.2")
		c.deploy("cart", "192.0.2.3")
		w.await("web", passing("192.0.2.1", "192.0.2.2")...)
		w.await("cart", passing("192.0.2.3")...)
		for _, process := range down {
			process.stop()
		}
		c.deploy("web", "192.0.2.1")
		c.delete(kube.Service("cart"))
		check(t, w.has("web", passing("192.0.2.1", "192.0.2.2")...)())
		check(t, w.has("cart", passing("192.0.2.3")...)())
		for _, process := range down {
			process.restart()
		}
		w.await("web", passing("192.0.2.1")...)
		w.await("cart")
	}
	w.expectUntouched(survivor)
}

func TestASnapshotCutOffReapsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	writer := w.writer()
	web, cart := service("web", "192.0.2.1"), service("cart", "192.0.2.2")
	w.connect(writer.Address, hello("east")).snapshot(web, cart).awaitAck().leave()
	check(t, w.holds(2)())
	before := w.catalog()

	for _, cut := range []func(*stream){
		func(s *stream) { s.cancel() },
		func(s *stream) { check(t, s.CloseSend()); s.awaitEnd() },
		func(*stream) { writer.stop(); writer.restart() },
	} {
		s := w.connect(writer.Address, hello("east"))
		// Nothing answers a part of a snapshot, so only a metric shows that its two messages came.
		const messages, ofSync = "grpc_server_msg_received_total", `grpc_method="Sync"`
		received := writer.metric(messages, ofSync)
		s.beginSnapshot(web)
		eventually(t, writer.counts(messages, received+2, ofSync))
		time.Sleep(200 * time.Millisecond) // for a writer that would act on them
		cut(s)
		writer.awaitCluster("east", "disconnected", func(c *rollcallv1.Cluster) bool { return !c.GetConnected() })
		w.expectUntouched(before)
	}

	w.connect(writer.Address, hello("east")).snapshot(web).awaitAck()
	check(t, w.has("cart")())
}

func TestAnIdleSystemAddsNoRaftEntry(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, consul := w.cluster("east"), w.consulGateway()
	c.deploy("web", "192.0.2.1", "192.0.2.2")
	writer := w.writerVia(consul.URL, "--audit-interval=500ms")
	watcher := c.watcher(writer.Address, "--lease-ttl=6s", "--resync-interval=1s")
	writer.awaitSynced("east", time.Time{})

	// Long enough for audits, resyncs, heartbeats and a renewal of the writer's Consul session.
	renewal := func(r request) bool { return strings.HasPrefix(r.path, "/v1/session/renew/") }
	index, renewals, audits, start := w.raftIndex(), consul.count(renewal), consul.count(startsAudit), time.Now()
	writer.awaitResyncs("east", watcher, 2)
	eventually(t, consul.saw(audits+2, startsAudit))
	writer.awaitCluster("east", "renewed", func(c *rollcallv1.Cluster) bool { return c.GetStream().GetRenewedAt().AsTime().After(start) })
	time.Sleep(7*time.Second - time.Since(start))
	if added := w.raftIndex() - index; added > 0 {
		t.Errorf("%d Raft entries were added", added)
	}
	if consul.count(renewal) == renewals {
		t.Error("the period held no renewal of the Consul session")
	}
}

func TestReplacingANodePortsPodsOnTheSameNodesWritesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, consul := w.cluster("east"), w.consulGateway()
	one, two := w.namespace+"-1", w.namespace+"-2"
	pods := func(first int) kube.Object {
		return kube.Slice("web", kube.OnNode(one, kube.Ready(kube.PodIP(first))), kube.OnNode(two, kube.Ready(kube.PodIP(first+1))))
	}
	c.apply(kube.Node(one, "", "203.0.113.1"), kube.Node(two, "", "203.0.113.2"), kube.Service("web", kube.NodePort), pods(0))
	c.deploy("marker", "192.0.2.1")
	writer := w.writerVia(consul.URL)
	c.watcher(writer.Address)
	writer.awaitSynced("east", time.Time{})
	before := catalog{}.add(w.instances("web"))
	if len(before) != 2 {
		t.Fatalf("web has %d instances, want one per node", len(before))
	}
	writesWeb := func(r request) bool { return strings.Contains(r.body, `"web"`) }
	writes := consul.count(writesWeb)

	// Slices reach the watcher in order, so the marker's comes after web's.
	c.apply(pods(10), pods(20), kube.Slice("marker", kube.Ready("192.0.2.2")))
	w.await("marker", passing("192.0.2.2")...)
	w.expectUntouched(before)
	if more := consul.count(writesWeb) - writes; writes == 0 || more > 0 {
		t.Errorf("web took %d transactions to add, and %d to replace its pods", writes, more)
	}
}

func TestNothingIsReapedBeforeEveryListIsComplete(t *testing.T) {
	t.Parallel()
	for _, resource := range []string{"services", "endpointslices", "nodes"} {
		t.Run(resource, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			c, writer := w.cluster("east"), w.writer()
			c.deploy("web", "192.0.2.1")
			c.deploy("cart", "192.0.2.2")
			first := c.watcher(writer.Address)
			writer.awaitSynced("east", time.Time{})
			first.stop()
			c.delete(kube.Service("cart"))
			w.observe("web")

			apiServer, kubeconfig := c.gateway()
			lists := func(r request) bool { return strings.HasSuffix(r.path, "/"+resource) }
			apiServer.refuse(http.StatusInternalServerError, lists)
			c.watcher(writer.Address, "--kubeconfig", kubeconfig).awaitLog("cannot list "+resource, "Internal Server Error")
			slow := w.hold(apiServer, lists)
			eventually(t, slow.reached)
			throughout(t, time.Second, w.has("cart", passing("192.0.2.2")...))

			slow.open()
			w.await("cart")
		})
	}
}

func TestPodsSwappedInBulkAreBatchedAndAddedFirst(t *testing.T) {
	t.Parallel()
	const pods = 450
	w := newWorld(t)
	c, consul := w.cluster("east"), w.consulGateway()
	c.deploy("web", podIPs(0, pods)...)
	c.watcher(w.writerVia(consul.URL).Address)
	w.await("web", passing(podIPs(0, pods)...)...)

	w.observeWith(func(string) func([]*api.ServiceEntry) error {
		return func(entries []*api.ServiceEntry) error {
			if len(entries) < pods {
				return fmt.Errorf("only %d instances", len(entries))
			}
			return nil
		}
	}, "web")
	before := consul.count(writesCatalog)
	c.deploy("web", podIPs(1000, pods)...)
	w.await("web", passing(podIPs(1000, pods)...)...)
	// Three operations a pod and 63 a transaction make 22.
	swap := consul.all(writesCatalog)[before:]
	if len(swap) > 40 {
		t.Errorf("the swap took %d transactions", len(swap))
	}
	// The observer may sleep through a gap, but the gateway sees every transaction.
	firstRemoval, lastAddition := -1, -1
	for i, txn := range swap {
		if strings.Contains(txn.body, `"Verb":"delete`) && firstRemoval < 0 {
			firstRemoval = i
		}
		if strings.Contains(txn.body, `"Status":"passing"`) {
			lastAddition = i
		}
	}
	if lastAddition < 0 || firstRemoval < lastAddition {
		t.Errorf("of %d transactions, number %d has the first removal and number %d the last addition", len(swap), firstRemoval, lastAddition)
	}
}

func TestOneChangeInAServiceOf5000EndpointsIsOneOperation(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, consul := w.privateCluster("east"), w.consulGateway()
	c.apply(kube.Service("web"))
	var slice *discoveryv1.EndpointSlice
	for i := range 5 {
		slice = kube.Slice("web", kube.Pods(i*1000, 1000)...)
		slice.Name = fmt.Sprint("web-", i)
		c.apply(slice)
	}
	writer := w.writerVia(consul.URL)
	c.watcher(writer.Address)
	writer.awaitSynced("east", time.Time{})
	check(t, w.has("web", passing(podIPs(0, 5000)...)...)())

	before := consul.count(writesCatalog)
	slice.Endpoints[999] = kube.NotReady(kube.PodIP(4999))
	c.apply(slice)
	w.await("web", append(passing(podIPs(0, 4999)...), kube.PodIP(4999)+":8080 critical")...)
	// Until the ack, more transactions could follow.
	writer.awaitCluster("east", "caught up", func(c *rollcallv1.Cluster) bool {
		return c.GetStream().GetAckedSequence() > 1 && c.GetStream().GetAckedSequence() == c.GetStream().GetReceivedSequence()
	})
	var operations []int
	for _, txn := range consul.all(writesCatalog)[before:] {
		operations = append(operations, txn.catalogOps)
	}
	if !slices.Equal(operations, []int{1}) {
		t.Errorf("the change took transactions of %v operations", operations)
	}
}
