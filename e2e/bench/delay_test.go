package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

const (
	// flips spread over several audits, so that the figures include their cost.
	flips = 500
	// rest lets a reader block, and the servers fall idle, before each change.
	rest = 40 * time.Millisecond
)

// flip changes one endpoint's readiness.
func flip(b *testing.B, c *cluster, s *discoveryv1.EndpointSlice) {
	ready := s.Endpoints[0].Conditions.Ready
	*ready = !*ready
	check(b, c.update(b.Context(), s))
}

// blockReader returns a channel that tells when a blocking query for a service's health has woken.
func (d *datacenter) blockReader(service string) <-chan time.Time {
	_, meta, err := d.Client.Health().Service(service, "", false, nil)
	check(d.b, err)
	woke := make(chan time.Time, 1)
	go func() {
		_, next, err := d.Client.Health().Service(service, "", false, &api.QueryOptions{WaitIndex: meta.LastIndex, WaitTime: time.Minute})
		woke <- time.Now()
		if err != nil || next.LastIndex == meta.LastIndex {
			d.b.Errorf("a reader of %s did not wake: %v", service, err)
		}
	}()
	time.Sleep(rest)
	return woke
}

// twin registers a copy of a service that is nobody's own, and returns one of its instances.
func (d *datacenter) twin(service string) instance {
	copies := slices.DeleteFunc(d.instances(), func(in instance) bool { return in.Service.Service != service })
	for i := range copies {
		in, id := &copies[i], fmt.Sprint("twin-", i)
		in.Node, in.Service.Service, in.Service.ID, in.Service.Meta["rollcall-cluster"] = "twin", "twin", id, "twin"
		in.Check.Node, in.Check.ServiceName, in.Check.ServiceID, in.Check.CheckID = "twin", "twin", id, id
	}
	d.createNodes([]string{"twin"})
	d.bare(1, additions(copies))
	return copies[0]
}

func BenchmarkDelayToAReader(b *testing.B) {
	c := clusterOf(b, small)
	d := newDeployment(b).start(c)
	twin, s := d.twin(serviceName(0)), slice(serviceName(0), 0, perService)
	d.phase("changes")
	var bare, synced samples
	for i := range flips {
		woke := d.blockReader(serviceName(0))
		flip(b, c, s)
		answered := time.Now()
		synced.add((<-woke).Sub(answered))

		twin.Check.Status = []string{api.HealthCritical, api.HealthPassing}[i%2]
		body := encode([]op{setCheck(twin)})
		woke = d.blockReader("twin")
		sent := time.Now()
		d.put("/v1/txn", 1, body)
		bare.add((<-woke).Sub(sent))
	}
	reportRatio("One readiness change to a blocked reader, among 1,000 instances, median", synced.median(), "bare", bare.median(), 3)
	reportRatio("The same, p99", synced.percentile(99), "bare's median", bare.median(), 10)
}

// commitDelays times readiness changes to their commit for a while, and counts the catalog operations of each.
func (d *deployment) commitDelays(c *cluster, s *discoveryv1.EndpointSlice, span time.Duration) (delays samples, opsEach float64) {
	catalogOps := func() float64 {
		ops, fences := d.histogram(d.writer, "rollcall_writer_batch_operations")
		return ops - fences
	}
	d.phase(fmt.Sprint("changes", c.instances))
	before, await := catalogOps(), d.commits()
	for start := time.Now(); time.Since(start) < span; {
		for range 2 { // leaves the slice as it was
			time.Sleep(rest)
			flip(d.b, c, s)
			delays.add(timed(func() { await(1) }))
		}
	}
	return delays, (catalogOps() - before) / float64(len(delays))
}

// BenchmarkLarge takes all figures for the largest cluster from one load.
func BenchmarkLarge(b *testing.B) {
	if testing.Short() {
		b.Skip("-short leaves out the largest cluster")
	}
	s, c := slice(serviceName(0), 0, perService), clusterOf(b, small)
	d := newDeployment(b).start(c)
	inSmall, _ := d.commitDelays(c, s, *auditWindow/3)
	d.stop()
	d.close()

	c, d = clusterOf(b, shrunk(large)), newDeployment(b)
	cold := timed(func() { d.start(c) })
	d.phase("resync")
	resync := d.resync()
	inLarge, ops := d.commitDelays(c, s, *auditWindow)
	var peaks starts
	peaks.notePeaks(d)
	d.expectInstances(c.instances)

	note(sprintf("Cold start and resync, %d instances", c.instances), "%s and %s", short(cold), short(resync))
	reportRatio(sprintf("One readiness change to its commit among %d instances, median", c.instances), inLarge.median(), "that among 1,000", inSmall.median(), 2)
	reportRatio("The same, p99", inLarge.percentile(99), "that among 1,000", inSmall.percentile(99), 2)
	report("Its catalog operations", ops == 1, "1", "%g", ops)
	peaks.reportPeaks(sprintf("%d instances", c.instances), 400)
}

func BenchmarkWideService(b *testing.B) {
	c := clusterOf(b, small)
	c.lend(b, kube.Service("wide", kube.Headless))
	s := c.lendWideSlices(b, 5000)
	delays, ops := newDeployment(b).start(c).commitDelays(c, s, window)
	report("One readiness change in a Service of 5,000 endpoints", ops == 1, "1 operation", "%g operation, %s", ops, short(delays.median()))
}
