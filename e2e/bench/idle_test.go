package bench

import (
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testbed/stack"
)

// idle returns the Raft entries of a minute, and each process's percentage of a
// core. Consul adds one entry a minute by itself, hence that length.
func (d *deployment) idle(processes ...*stack.Process) (entries uint64, percents []float64) {
	before, shares := d.raftIndex(), meter(d.b, processes...)
	time.Sleep(time.Minute)
	return d.raftIndex() - before, shares()
}

func BenchmarkIdle(b *testing.B) {
	d := newDeployment(b).start(clusterOf(b, medium))
	time.Sleep(20 * time.Second) // until an audit has found nothing new
	d.phase("idle")
	entries, with := d.idle(d.Process, d.writer.Process, d.watcher.Process)
	check(b, d.watcher.Stop())
	check(b, d.writer.Stop())
	entriesWithout, without := d.idle(d.Process)

	added := int(entries) - int(entriesWithout)
	report("Idle, 10,000 instances: Raft entries added in a minute", added == 0, "0", "%d", added)
	report("Share of a core, both services", with[1]+with[2] < 1, "1%", "writer %.2f%%, watcher %.2f%%", with[1], with[2])
	report("Consul's share of a core", with[0]-without[0] < 2, "2% more", "%.2f%% with rollcall, %.2f%% without", with[0], without[0])
}
