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

// run syncs a cluster into an empty Consul, and then repeats that.
func (s *starts) run(b *testing.B, c *cluster) {
	d := newDeployment(b)
	defer d.close()
	before := d.raftIndex()
	s.cold.add(timed(func() { d.start(c) }))
	b.Logf("CPU seconds of Consul, the writer and the watcher in a cold start of %d: %.2f, %.2f, %.2f", c.instances,
		cpuSeconds(b, d.Process), cpuSeconds(b, d.writer.Process), cpuSeconds(b, d.watcher.Process))
	s.raftEntries = max(s.raftEntries, d.raftIndex()-before)
	s.nodes, s.instances = d.syncNodes(), d.expectInstances(c.instances).instances()
	s.repeat(d)
	d.stop()
	for _, width := range widths[:3] {
		s.read.add(width, d.readNodes(width, s.nodes))
	}
}

// repeat syncs again in each way that should write nothing.
func (s *starts) repeat(d *deployment) {
	written := d.catalogIndexes()
	d.phase("resync")
	for range 3 { // a heap reaches its full size only after a few
		s.resync.add(d.resync())
	}
	d.phase("restart")
	restart := func(daemon *stack.Daemon) time.Duration {
		s.notePeaks(d)
		check(d.b, daemon.Stop())
		return timed(func() {
			check(d.b, daemon.Restart())
			d.awaitSync()
		})
	}
	s.watcherRestart.add(restart(d.watcher))
	s.writerRestart.add(restart(d.writer))
	s.notePeaks(d)
	if d.catalogIndexes() != written {
		s.rewrites++
	}
}

func (d *deployment) resync() time.Duration {
	admin := rollcallv1.NewAdminServiceClient(d.dial())
	return timed(func() {
		_, err := admin.Resync(d.b.Context(), &rollcallv1.ResyncRequest{ClusterId: clusterID})
		check(d.b, err)
	})
}

func (s *starts) notePeaks(d *deployment) {
	s.writerMB, s.watcherMB = max(s.writerMB, peakMB(d.b, d.writer.Process)), max(s.watcherMB, peakMB(d.b, d.watcher.Process))
}

// bare times the same instances on the same nodes in an empty Consul.
func (s *starts) bare(b *testing.B, width int) time.Duration {
	d := newDatacenter(b)
	defer d.close()
	d.createNodes(s.nodes)
	return d.bare(width, additions(s.instances))
}

func (s *starts) reportPeaks(what string, most uint64) {
	report("Peak memory, "+what, max(s.writerMB, s.watcherMB) <= most, fmt.Sprint(most, " MB each"),
		"writer **%d MB**, watcher **%d MB**", s.writerMB, s.watcherMB)
}

// BenchmarkStart tries the baseline's widths in its first run, and keeps to the best.
func BenchmarkStart(b *testing.B) {
	c, s, bare := clusterOf(b, shrunk(medium)), starts{read: byWidth{}}, byWidth{}
	candidates := []int{2, 4, 8}
	for range *runs {
		s.run(b, c)
		for _, width := range candidates {
			bare.add(width, s.bare(b, width))
		}
		if len(candidates) > 1 {
			b.Logf("bare, by the number of transactions in flight: %v", bare)
			candidates = []int{bare.bestWidth()}
		}
	}
	cold, limit, work := s.cold.median(), bare[candidates[0]].median(), sprintf("Cold start, %d instances in the default layout", c.instances)
	reportRatio(work, cold, "bare", limit, 1.25)
	report("Its Raft entries", s.raftEntries <= 400, "400", "%d", s.raftEntries)
	reportRatio("Resync, nothing changed", s.resync.median(), "reading the nodes", s.read.best(), 2)
	reportRatio("Restart of the writer", s.writerRestart.median(), "reading the nodes", s.read.best(), 2)
	reportRatio("Restart of the watcher", s.watcherRestart.median(), "reading the nodes", s.read.best(), 2)
	report("Runs in which those wrote to the catalog", s.rewrites == 0, "0", "%d", s.rewrites)
	s.reportPeaks(sprintf("%d instances", c.instances), 45)
	plot(work, bar{Label: bareLabel, Took: limit}, bar{Label: "rollcall", Took: cold})
}
