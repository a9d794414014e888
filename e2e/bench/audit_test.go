package bench

import (
	"flag"
	"testing"
	"time"
)

// auditPeriod is three quarters of the default --audit-interval.
const auditPeriod = 7500 * time.Millisecond

var auditWindow = flag.Duration("audit-window", time.Minute, "how long to measure beside the audit; the default includes its slowest part")

// BenchmarkAudit takes as its baseline the same registrations in the same Consul, after the writer has gone.
func BenchmarkAudit(b *testing.B) {
	d, instances := newDeployment(b), shrunk(50_000)
	r := d.relayWriter()
	f := d.startFleet()
	f.join(1, shape{instances: instances})
	defer d.registerUnrelated()()
	time.Sleep(auditPeriod + settle) // The first audit reads what the cold start wrote.

	d.phase("audit")
	shares, bytes, reads := meter(b, d.Process, d.writer.Process), r.answerBytes.Load(), d.nodeReads()
	time.Sleep(*auditWindow)
	with, bytes, reads := shares(), r.answerBytes.Load()-bytes, d.nodeReads()-reads
	d.stop()
	f.leave()
	without := d.consulShare()

	d.expectInstances(instances)
	report(sprintf("Audit of %d instances beside 10 registrations a second: Consul's share of a core", instances), with[0]-without < 3, "3%",
		"**%.1f%%**: %.1f%% with the writer, %.1f%% without", with[0]-without, with[0], without)
	note("Its reads", "%.2f MB/s; %d reads of a node in %s; the writer takes %.1f%% of a core", megabytesPerSecond(bytes, *auditWindow), reads, short(*auditWindow), with[1])
}

func megabytesPerSecond(bytes int64, d time.Duration) float64 {
	return float64(bytes) / 1e6 / d.Seconds()
}

// BenchmarkSharedNode keeps changing the shared node itself, so that every audit has to read it.
func BenchmarkSharedNode(b *testing.B) {
	const each, audits = 100, 3
	d, count := newDeployment(b), shrunk(40)
	r := d.relayWriter()
	cold := d.startFleet().join(count, shape{instances: each, node: namedNode})
	failed, bytes := d.failedRequests(), r.answerBytes.Load()
	d.expectInstances(count * each)
	report(sprintf("Cold start, %d clusters of %d instances on one named node", count, each), failed == 0, "no errors",
		"%s, **%d errors**; %.0f MB of answers", short(cold), failed, float64(bytes)/1e6)

	d.phase("audit")
	stop := every(time.Second, func(n int) {
		in := newInstance("unrelated", n)
		in.Node, in.Check.Node = namedNode, namedNode
		d.register(in)
	})
	bytes = r.answerBytes.Load()
	time.Sleep(audits * auditPeriod)
	bytes = r.answerBytes.Load() - bytes
	stop()

	// The window may cut an audit at each of its ends.
	reads := float64(bytes) / float64(d.nodeBytes(namedNode))
	report("Their audit, while another client changes that node", reads <= audits+1, "the node is read once for all",
		"**%.1f** times the node's size in each audit, %.2f MB/s; the writer's peak is %d MB",
		reads/audits, megabytesPerSecond(bytes, audits*auditPeriod), peakMB(b, d.writer.Process))
}

// nodeBytes is the size of Consul's answers for a node's instances and checks.
func (d *datacenter) nodeBytes(node string) (size int) {
	for _, path := range []string{"/v1/catalog/node-services/", "/v1/health/node/"} {
		body, err := d.fetch(d.URL + path + node)
		check(d.b, err)
		size += len(body)
	}
	return size
}
