package bench

import (
	"fmt"
	"testing"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/stack"
)

// starts holds what is measured of one size of cluster.
type starts struct {
	cold, resync, writerRestart, watcherRestart samples
	read                                        byWidth
	raftEntries                                 uint64
	rewrites                                    int
	writerMB, watcherMB                         uint64

	nodes     []string
	instances []instance
}

// run syncs a cluster into an empty Consul, and then again in each way that should write nothing.
func (s *starts) run(b *testing.B, c *cluster, watcherFlags ...string) {
	d := newDeployment(b)
	defer d.close()
	defer d.stop()
	before := d.raftIndex()
	s.cold.add(timed(func() { d.start(c, watcherFlags...) }))
	b.Logf("CPU seconds of Consul, the writer and the watcher in a cold start of %d: %.2f, %.2f, %.2f", c.instances,
		cpuSeconds(b, d.Process), cpuSeconds(b, d.writer.Process), cpuSeconds(b, d.watcher.Process))
	s.raftEntries = max(s.raftEntries, d.raftIndex()-before)
	if s.nodes, s.instances = d.syncNodes(), d.instances(); len(s.instances) != c.instances {
		b.Fatalf("Consul has %d instances of %d", len(s.instances), c.instances)
	}

	written, admin := d.catalogIndexes(), rollcallv1.NewAdminServiceClient(d.dial())
	for range 3 { // a heap reaches its full size only after a few
		s.resync.add(timed(func() {
			_, err := admin.Resync(b.Context(), &rollcallv1.ResyncRequest{ClusterId: clusterID})
			check(b, err)
		}))
	}
	restart := func(daemon *stack.Daemon) time.Duration {
		s.notePeaks(d)
		check(b, daemon.Stop())
		return timed(func() {
			check(b, daemon.Restart())
			d.awaitSync()
		})
	}
	s.watcherRestart.add(restart(d.watcher))
	s.writerRestart.add(restart(d.writer))
	s.notePeaks(d)
	if d.catalogIndexes() != written {
		s.rewrites++
	}

	d.stop()
	for _, width := range widths[:3] {
		s.read.add(width, d.readNodes(width, s.nodes))
	}
}

func (s *starts) notePeaks(d *deployment) {
	s.writerMB, s.watcherMB = max(s.writerMB, peakMB(d.b, d.writer.Process)), max(s.watcherMB, peakMB(d.b, d.watcher.Process))
}

// baseline times another way to write the same instances to an empty Consul.
func (s *starts) baseline(b *testing.B, write func(*datacenter) time.Duration) time.Duration {
	d := newDatacenter(b)
	defer d.close()
	d.createNodes(s.nodes)
	return write(d)
}

func (s *starts) reportPeaks(what string, most uint64) {
	report("Peak memory, "+what, max(s.writerMB, s.watcherMB) <= most, fmt.Sprint(most, " MB each"),
		"writer %d MB, watcher %d MB", s.writerMB, s.watcherMB)
}

func BenchmarkStart(b *testing.B) {
	var (
		s        = starts{read: byWidth{}}
		bare     = byWidth{}
		oneByOne samples
	)
	for range *runs {
		s.run(b, clusterOf(b, medium))
		for _, width := range widths {
			bare.add(width, s.baseline(b, func(d *datacenter) time.Duration { return d.bare(width, additions(s.instances)) }))
		}
		oneByOne.add(s.baseline(b, func(d *datacenter) time.Duration { return d.oneByOne(s.instances) }))
	}
	cold := s.cold.median()
	reportRatio("Cold start, 10,000 instances", cold, "bare", bare.best(), 2)
	reportRatio("The same", cold, "one by one", oneByOne.median(), 1)
	report("Its Raft entries", s.raftEntries <= 400, "400", "%d", s.raftEntries)
	reportRatio("Resync, nothing changed", s.resync.median(), "reading the nodes", s.read.best(), 2)
	reportRatio("Restart of the writer", s.writerRestart.median(), "reading the nodes", s.read.best(), 2)
	reportRatio("Restart of the watcher", s.watcherRestart.median(), "reading the nodes", s.read.best(), 2)
	report("Runs in which those wrote to the catalog", s.rewrites == 0, "0", "%d", s.rewrites)
	s.reportPeaks("10,000 instances", 100)
	drawChart(b, bar{"Bare transactions (the limit)", "#888", bare.best()}, bar{"rollcall, from process start", "#1a7f64", cold},
		bar{"One by one, as consul-k8s writes", "#888", oneByOne.median()})

	if testing.Short() {
		return
	}
	l := starts{read: byWidth{}}
	var bareLarge samples
	for range (*runs + 1) / 2 {
		l.run(b, clusterOf(b, large))
		bareLarge.add(l.baseline(b, func(d *datacenter) time.Duration { return d.bare(4, additions(l.instances)) }))
	}
	reportRatio("Cold start, 100,000 instances", l.cold.median(), "that of 10,000", cold, 12)
	reportRatio("The same", l.cold.median(), "bare", bareLarge.median(), 2)
	reportRatio("Resync, 100,000 instances", l.resync.median(), "that of 10,000", s.resync.median(), 12)
	l.reportPeaks("100,000 instances", 400)
}

// BenchmarkOneNode has the layout of sync-catalog, in which a read holds the whole cluster at once.
func BenchmarkOneNode(b *testing.B) {
	measure := func(instances int, label string, most uint64) {
		s := starts{read: byWidth{}}
		s.run(b, clusterOf(b, instances), "--consul-node-name", "k8s-sync")
		s.reportPeaks(label+" instances on one node", most)
	}
	measure(medium, "10,000", 100)
	if !testing.Short() {
		measure(large, "100,000", 400)
	}
}
