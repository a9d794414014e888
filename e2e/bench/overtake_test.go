package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

// lendWideSlices adds the slices of the Service "wide", with 100 endpoints each as the
// EndpointSlice controller makes them, and returns the last.
func (c *cluster) lendWideSlices(b *testing.B, endpoints int) (s *discoveryv1.EndpointSlice) {
	for first := c.instances; first < c.instances+endpoints; first += 100 {
		s = slice("wide", first, 100)
		s.Name = fmt.Sprint("wide-", first)
		c.lend(b, s)
	}
	return s
}

// BenchmarkOvertake changes a small Service again and again while a wide one is first written.
// Its unit is a full bare transaction, which does not move with the size that the writer chooses.
func BenchmarkOvertake(b *testing.B) {
	c, wide := clusterOf(b, small), shrunk(medium)
	c.lendWideSlices(b, wide)
	d := newDeployment(b).start(c)
	s, await := slice(serviceName(0), 0, perService), d.commitsOf(&rollcallv1.WatchChangesRequest{Service: qualified(0)})
	defer func() { check(b, c.update(b.Context(), slice(serviceName(0), 0, perService))) }()

	d.phase("wide")
	var delays samples
	before := d.changes()
	written := func() int { return int(d.changes()-before) - len(delays) }
	sum, count := d.histogram(d.writer, "rollcall_writer_transaction_duration_seconds")
	c.lend(b, kube.Service("wide", kube.Headless)) // Its slices wait for it, so all endpoints come at once.
	took := timed(func() {
		until(b, "the wide Service's write has begun", func() bool { return written() > 0 })
		until(b, "the wide Service is written", func() bool {
			flip(b, c, s)
			delays.add(timed(func() { await(1) }))
			return written() >= wide
		})
	})
	newSum, newCount := d.histogram(d.writer, "rollcall_writer_transaction_duration_seconds")
	d.stop()

	instances := slices.DeleteFunc(d.expectInstances(small+wide).instances(), func(in instance) bool { return in.Service.Service != "wide" })
	bare, ops := newDatacenter(b), additions(instances)
	bare.createNodes(d.syncNodes())
	transaction := bare.bare(1, ops) * time.Duration(bare.maxOps()) / time.Duration(len(ops))
	reportRatio(sprintf("A small Service's change during the first write of %d endpoints, the slowest", wide), delays.percentile(100), "a bare transaction", transaction, 4)
	note("The same, median", "%s, of %d changes in %s; the writer's own transactions took %s on average",
		short(delays.median()), len(delays), short(took), short(time.Duration((newSum-sum)/(newCount-count)*float64(time.Second))))
}
