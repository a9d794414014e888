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
	defer d.profile("delay", 20)()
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

// delayToCommit returns the median delay of a readiness change, and the catalog operations that each took.
func delayToCommit(b *testing.B, c *cluster, s *discoveryv1.EndpointSlice, name string) (time.Duration, float64) {
	d := newDeployment(b).start(c)
	defer d.close()
	defer d.stop()
	catalogOps := func() float64 {
		ops, fences := d.histogram(d.writer, "rollcall_writer_batch_operations")
		return ops - fences
	}
	defer d.profile(name, 15)()
	before, await := catalogOps(), d.commits()
	var delays samples
	for range flips {
		time.Sleep(rest)
		flip(b, c, s)
		delays.add(timed(func() { await(1) }))
	}
	b.Logf("%s: p90 %v, p99 %v", name, delays.percentile(90), delays.percentile(99))
	return delays.median(), (catalogOps() - before) / flips
}

func BenchmarkDelayToTheCommit(b *testing.B) {
	c := clusterOf(b, small)
	inSmall, _ := delayToCommit(b, c, slice(serviceName(0), 0, perService), "small")
	if !testing.Short() {
		inLarge, ops := delayToCommit(b, clusterOf(b, large), slice(serviceName(0), 0, perService), "large")
		reportRatio("One readiness change to its commit, among 100,000 instances", inLarge, "that among 1,000", inSmall, 2)
		report("Its catalog operations", ops == 1, "1", "%g", ops)
	}

	// The EndpointSlice controller puts 100 endpoints in a slice.
	var s *discoveryv1.EndpointSlice
	c.lend(b, kube.Service("wide", kube.Headless))
	for first := small; first < small+5000; first += 100 {
		s = slice("wide", first, 100)
		s.Name = fmt.Sprint("wide-", first)
		c.lend(b, s)
	}
	inWide, ops := delayToCommit(b, c, s, "wide")
	report("The same in a Service of 5,000 endpoints", ops == 1, "1 operation", "%g operation, %s", ops, short(inWide))
}
