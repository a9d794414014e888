package bench

import (
	"fmt"
	"testing"
	"time"
)

// namedNode is the node of sync-catalog. A named node has no capacity unless it is given one.
const namedNode = "k8s-sync"

// load is a cold start beside another client's KV writes.
type load struct {
	took time.Duration
	kv   samples
}

func (d *deployment) load(c *cluster, watcherFlags ...string) (l load) {
	l.kv = d.kvWritesDuring(func() { l.took = timed(func() { d.start(c, watcherFlags...) }) })
	return l
}

// BenchmarkOneNode writes its baseline once: the smaller load is the first half of the larger.
func BenchmarkOneNode(b *testing.B) {
	sizes := []int{shrunk(medium), shrunk(2 * medium)}
	if testing.Short() {
		sizes = sizes[:1]
	}
	var (
		loads     []load
		instances []instance
	)
	for i, size := range sizes {
		d, s := newDeployment(b), starts{}
		d.phase(fmt.Sprint("start", size))
		loads = append(loads, d.load(clusterOf(b, size), "--consul-node-name", namedNode))
		if i == 0 {
			s.repeat(d)
			s.reportPeaks(sprintf("%d instances on one node", size), 45)
		}
		d.stop()
		instances = d.expectInstances(size).instances()
		d.close()
	}

	d, written := newDatacenter(b), 0
	d.createNodes([]string{namedNode})
	var bare load
	for i, size := range sizes {
		bare.kv = append(bare.kv, d.kvWritesDuring(func() { bare.took += d.bare(4, additions(instances[written:size])) })...)
		written = size
		l, work := loads[i], sprintf("Cold start, %d instances on one node", size)
		reportRatio(work, l.took, "bare", bare.took, 1.25)
		report("Another client's KV write meanwhile, p99", l.kv.percentile(99) <= 200*time.Millisecond, "200 ms",
			"**%s**, at most %s; beside bare %s", short(l.kv.percentile(99)), short(l.kv.percentile(100)), short(bare.kv.percentile(99)))
		if i == 0 {
			plot(work, bar{Label: bareLabel, Took: bare.took}, bar{Label: "rollcall", Took: l.took})
		}
	}
}

// BenchmarkCapacity shows both sides of the choice: small nodes are written faster, and take more requests to read.
func BenchmarkCapacity(b *testing.B) {
	c, results := clusterOf(b, shrunk(medium)), newTable("Capacity", "Nodes", "Cold start", "Slowest KV write meanwhile", "Resync")
	for _, capacity := range []int{100, 250, 500, 1000, 2500} {
		d := newDeployment(b)
		d.phase(fmt.Sprint("start", capacity))
		l := d.load(c, "--node-capacity", fmt.Sprint(capacity))
		resync := samples{d.resync(), d.resync(), d.resync()}
		d.stop()
		nodes := d.expectInstances(c.instances).syncNodes()
		results.add(sprintf("%d", capacity), sprintf("%d", len(nodes)), short(l.took), short(l.kv.percentile(100)), short(resync.median()))
		d.close()
	}
}
