package bench

import (
	"fmt"
	"strings"
	"testing"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/stack/consul"
)

func reportWriterPeak(what string, peak, most uint64) {
	report("The writer's peak memory, "+what, peak <= most, fmt.Sprint(most, " MB"), "**%d MB**", peak)
}

// writerPeak takes one cluster through a cold start, a resync and a restart of its writer.
func writerPeak(b *testing.B, s shape) uint64 {
	d := newDeployment(b)
	f := d.startFleet()
	f.join(1, s)
	d.phase("resync")
	_, err := rollcallv1.NewAdminServiceClient(d.dial()).Resync(b.Context(), &rollcallv1.ResyncRequest{ClusterId: f.clusters[0].id})
	check(b, err)
	first := peakMB(b, d.writer.Process)
	d.phase("restart")
	f.restartWriter()
	second := peakMB(b, d.writer.Process)
	b.Logf("the writer's peak: %d MB through a cold start and a resync, %d MB after a restart", first, second)
	d.expectInstances(s.instances)
	return max(first, second)
}

// BenchmarkSmallServices takes a cluster through the same steps as BenchmarkStart.
func BenchmarkSmallServices(b *testing.B) {
	c, s := clusterOfServices(b, shrunk(medium), 1), starts{}
	d := newDeployment(b).start(c)
	s.repeat(d)
	d.expectInstances(c.instances)
	s.reportPeaks(sprintf("%d Services of one endpoint", c.instances), 70)
}

func BenchmarkLongTags(b *testing.B) {
	s := shape{instances: shrunk(2000)}
	for n := range 30 {
		s.extraTags = append(s.extraTags, fmt.Sprintf("%02d", n)+strings.Repeat("x", 998))
	}
	reportWriterPeak(sprintf("%d instances with 30 kB of tags", s.instances), writerPeak(b, s), 100)
}

// BenchmarkHugeNode needs a Consul that does not scan a node's checks for each write.
func BenchmarkHugeNode(b *testing.B) {
	s := shape{instances: shrunk(large), node: namedNode}
	newer, err := consul.AtLeast(b.Context(), 1, 8)
	check(b, err)
	if testing.Short() || newer && s.instances > 2*medium {
		b.Skip("only Consul 1.7 fills one node with so many instances in a bearable time; -short leaves this out too")
	}
	reportWriterPeak(sprintf("%d instances on one node", s.instances), writerPeak(b, s), 300)
}
