package bench

import (
	"cmp"
	"flag"
	"fmt"
	"testing"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

var (
	ceilingTime = flag.Duration("ceiling-time", 4*time.Minute, "how long the clusters of Ceiling may grow")
	spareMB     = flag.Uint64("spare-mb", 2000, "Ceiling stops when the machine has less memory than this available")
)

// climb is a fleet that grows until a limit stops it.
type climb struct {
	*fleet
	deadline time.Time
	// instances is how many the writer has said are in Consul.
	instances int
}

// growTo returns "" when every cluster has its instances in Consul, or else what stopped that.
func (c *climb) growTo(each int) (limit string) {
	for _, g := range c.clusters {
		g.growTo(each)
	}
	for c.instances < each*len(c.clusters) {
		time.Sleep(time.Second) // The metrics of so many clusters cost the writer time.
		if limit := c.limit(); limit != "" {
			return limit
		}
		c.instances = c.d.total(c.d.writer, "rollcall_writer_cluster_instances")
	}
	return ""
}

func (c *climb) limit() string {
	switch {
	case !c.d.Running():
		return "Consul exited"
	case !c.d.writer.Running():
		return "the writer exited"
	case availableMB(c.d.b) < *spareMB:
		return "the machine's memory ran out"
	case time.Now().After(c.deadline):
		return "the time ran out"
	}
	return ""
}

// changeDelay is the median time from a readiness change to its commit.
func (c *climb) changeDelay() time.Duration {
	g := c.clusters[0]
	await := c.d.commitsOf(&rollcallv1.WatchChangesRequest{ClusterId: g.id, Service: qualified(0)})
	var delays samples
	for range 10 {
		time.Sleep(rest)
		delays.add(timed(func() {
			g.flip()
			await(1)
		}))
	}
	return delays.median()
}

// step is what was seen while the fleet grew by a tenth of its goal. The counts are totals so far.
type step struct {
	kv, change                     time.Duration
	failed, reconnects, leasesLost int
}

// strain names the worst way in which the service has suffered, or is "".
func (s step) strain() string {
	switch {
	case s.leasesLost > 0:
		return "leases were lost"
	case s.reconnects > 0:
		return "streams broke"
	case s.failed > 0:
		return "requests to Consul failed"
	case s.change > time.Second:
		return "a change took over 1 s"
	case s.kv > time.Second:
		return "another client's KV write had a p99 of over 1 s"
	}
	return ""
}

// BenchmarkCeiling grows 1,000 clusters on one writer towards 1,000 instances each.
func BenchmarkCeiling(b *testing.B) {
	if testing.Short() {
		b.Skip("-short leaves out the largest fleet")
	}
	d, count := newDeployment(b), shrunk(1000)
	c := &climb{fleet: d.startFleet(), deadline: time.Now().Add(*ceilingTime)}
	c.instances = count * perService
	c.join(count, shape{instances: perService})
	steps := newTable("Instances", "Added a second", "CPU: Consul; writer", "Peak MB: Consul; writer", "KV write, p99", "A change afterwards",
		"Failed requests", "Reconnects", "Leases lost")

	var limit, firstStrain string
	for each := 100; each <= 1000 && limit == ""; each += 100 {
		d.phase(fmt.Sprint("grow", each*count))
		before, start, shares := c.instances, time.Now(), meter(b, d.Process, d.writer.Process)
		s := step{kv: d.kvWritesDuring(func() { limit = c.growTo(each) }).percentile(99)}
		if !d.Running() || !d.writer.Running() {
			b.Logf("the logs of Consul and the writer:\n%s\n%s", d.Tail(), d.writer.Tail())
			break
		}
		rate, share, change := float64(c.instances-before)/time.Since(start).Seconds(), shares(), "not measured"
		if limit == "" {
			s.change = c.changeDelay()
			change = short(s.change)
		}
		s.failed, s.reconnects, s.leasesLost = d.failedRequests(), int(c.syncs.Load())-count, d.leasesLost()
		steps.add(sprintf("%d", c.instances), sprintf("%.0f", rate), sprintf("%.0f%%; %.0f%%", share[0], share[1]),
			sprintf("%d; %d", peakMB(b, d.Process), peakMB(b, d.writer.Process)), short(s.kv), change,
			sprintf("%d", s.failed), sprintf("%d", s.reconnects), sprintf("%d", s.leasesLost))
		if firstStrain == "" && s.strain() != "" {
			firstStrain = sprintf("%s, on the way to %d", s.strain(), each*count)
		}
	}
	note(sprintf("Ceiling of %d clusters on one writer", count), "**%d instances**, where %s; first to give way: %s",
		c.instances, cmp.Or(limit, "the goal was reached"), cmp.Or(firstStrain, "nothing"))
}
