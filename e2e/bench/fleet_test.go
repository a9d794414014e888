package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/rules"
)

func BenchmarkFleet(b *testing.B) {
	const each = 200
	d, count := newDeployment(b), shrunk(500)
	f := d.startFleet()
	cold := f.join(count, shape{instances: each})
	d.expectInstances(count * each)
	note(sprintf("Cold start, %d clusters of %d instances", count, each), "%s", short(cold))

	written, peak := d.catalogIndexes(), peakMB(b, d.writer.Process)
	d.phase("restart")
	took := f.restartWriter()
	d.phase("rest")
	time.Sleep(rules.DefaultLeaseTTL + 2*rules.MaxReconnectDelay - took) // until a lease that was lost would show
	stale, rewritten := d.leasesLost(), d.catalogIndexes() != written
	report("All reconnect after SIGKILL of their writer", !rewritten && stale == 0, "no write, no lease lost",
		"acked in %s; catalog written: %v; %d leases lost", short(took), rewritten, stale)
	reportWriterPeak(sprintf("%d instances in %d clusters", count*each, count), max(peak, peakMB(b, d.writer.Process)), 300)
}

// leasesLost counts the times that a cluster went stale. BenchmarkSilence fails if it misses any.
func (d *deployment) leasesLost() int { return strings.Count(d.writer.Log(), " reason=Stale cause=") }

// BenchmarkIdleClusters meters what clusters cost by being connected, so each has one Service.
func BenchmarkIdleClusters(b *testing.B) {
	d := newDeployment(b)
	f := d.startFleet()
	for _, most := range []float64{2, 4} {
		d.phase("start")
		f.join(shrunk(500), shape{instances: perService})
		d.awaitQuietAudit()
		d.phase(fmt.Sprint("idle", len(f.clusters)))
		shares := meter(b, d.writer.Process, d.Process)
		time.Sleep(rules.DefaultLeaseTTL * 2 / 3) // two renewals of each lease
		share := shares()
		report(sprintf("%d idle clusters: the writer's share of a core", len(f.clusters)), share[0] <= most, fmt.Sprint(most, "%"),
			"**%.1f%%**, with a peak of %d MB; Consul %.1f%%", share[0], peakMB(b, d.writer.Process), share[1])
	}
}

// awaitQuietAudit waits until an audit has read no node, but no longer than a repair may take.
func (d *deployment) awaitQuietAudit() {
	for start := time.Now(); time.Since(start) < time.Minute; {
		before := d.nodeReads()
		time.Sleep(auditPeriod)
		if d.nodeReads() == before {
			return
		}
	}
}

func (d *deployment) nodeReads() int { return d.total(d.writer, "rollcall_writer_node_reads_total") }

func (d *deployment) failedRequests() int { return d.total(d.writer, "rollcall_writer_errors_total") }
