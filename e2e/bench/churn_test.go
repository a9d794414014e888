package bench

import (
	"flag"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer"
)

var (
	churnTime     = flag.Duration("churn-time", 5*time.Minute, "how long Churn runs rollcall, and then the bare requests; its other phases last no longer")
	churnClusters = flag.Int("churn-clusters", 250, "clusters of 400 instances in Churn")
	churnRate     = flag.Int("churn-rate", 325, "changes a second in Churn, beside those of the timed pods")
	churnImported = flag.Int("churn-imported", 100, "names that some cluster of Churn imports; each imports 100 of them")
	churnAudit    = flag.Duration("churn-audit", writer.DefaultAuditInterval, "the writers' --audit-interval in Churn")
	churnKill     = flag.Bool("churn-kill", true, "have Churn kill a writer")
	churnSteps    = flag.Int("churn-steps", 4, "most steps in which Churn doubles its rate, up to 4")
)

const (
	// probeEvery is the time from one timed pod's turning unready to the next one's.
	probeEvery = 200 * time.Millisecond
	stepTime   = 20 * time.Second
	// promptly is the longest delay of a fleet that keeps up.
	promptly = time.Second
	// hopeless is the time for a timed pod's two changes that ends a phase early. The pod's next turn comes after 80 s.
	hopeless = time.Minute
	// leaseShows is how long after a writer's death a lost lease would show.
	leaseShows = rules.DefaultLeaseTTL + 2*rules.MaxReconnectDelay
)

// BenchmarkChurn times a pod's turning unready in one cluster to its endpoint's in another, while a fleet churns.
// Five clusters export each name, and every name is as likely to change as any other.
func BenchmarkChurn(b *testing.B) {
	if testing.Short() {
		b.Skip("-short leaves out the churning fleet")
	}
	f, rate := startChurnFleet(b), shrunk(*churnRate)
	c := &churn{churnFleet: f, carrier: f, phases: newTable("Phase", "Changes a second", "Median", "p99", "Longest", "Backlog at the end; gone after",
		"Raft entries a change", "% of a core: Consul; writers; watchers; Kubernetes; load", "The writers' reads a second: nodes; names", "Failed requests", "Streams reopened", "Leases lost", "Wrong deletes")}
	c.catchUp()
	c.verify()
	b.Logf("the set-up took %s", short(b.Elapsed()))

	steady := c.run("rollcall", rate, *churnTime, nil)
	held := c.climb(steady)
	if *churnKill {
		c.kill(min(rate, held.rate))
	}
	c.carrier = f.startBare(c.catalog)
	if held.rate < rate {
		bare := c.run("bare-step", held.rate, min(*churnTime, stepTime), nil)
		reportDelays(sprintf("At the %d changes a second that were held, a pod's delay to another cluster", held.rate), held, bare)
	}
	bare := c.run("bare", rate, *churnTime, nil)

	work := sprintf("%d clusters, %d instances, %d changes a second", len(f.members), len(c.catalog), rate)
	report(work+": backlog at the end", steady.caughtUp <= promptly, "none", "%d changes in flight; every importer right after %s; bare %d and %s",
		steady.backlog, short(steady.caughtUp), bare.backlog, short(bare.caughtUp))
	reportDelays("A pod turns unready, to its endpoint in another cluster", steady, bare)
	ratio := steady.entriesEach() / bare.entriesEach()
	report("Raft entries for each change", ratio <= 1, "1x", "%d for %d changes, **%.2fx** bare (%d for %d)", steady.entries, steady.changes, ratio, bare.entries, bare.changes)
}

func reportDelays(work string, o, bare phaseResult) {
	reportRatio(sprintf("%s, median of %d", work, len(o.delays)), o.delays.median(), "bare", bare.delays.median(), 1.5)
	reportRatio("The same, p99", o.delays.percentile(99), "bare", bare.delays.percentile(99), 2)
}

// kill runs a phase in which the timed exporter's writer dies.
func (c *churn) kill(rate int) {
	victim := c.writerOf(c.source, exportsThrough)
	served := map[bool]string{true: "both timed clusters", false: "the timed exporter"}[victim == c.writerOf(c.sink, importsThrough)]
	killed := c.run("kill", rate, min(*churnTime, 2*leaseShows), victim.writer.Process)
	report(sprintf("SIGKILL of the writer of %s, at %d changes a second", served, rate), killed.wrongDeletes+killed.leasesLost == 0, "no wrong delete, no lease lost",
		"longest delay %s; %d wrong deletes; %d leases lost; catalog and imports right %s after the last change",
		short(killed.delays.percentile(100)), killed.wrongDeletes, killed.leasesLost, short(killed.caughtUp))
}

// climb doubles the rate until something gives way. It returns the last phase in which nothing did, or else
// the steady phase. If the steady rate was already too much, it climbs towards that from an eighth of it.
func (c *churn) climb(steady phaseResult) (held phaseResult) {
	held, last, factors := steady, steady, []float64{2, 4, 8, 16}
	if steady.strain() != "" {
		factors = []float64{0.125, 0.25, 0.5}
	}
	for n, factor := range factors[:min(*churnSteps, len(factors))] {
		o := c.run(fmt.Sprint("step", n+1), int(math.Ceil(factor*float64(steady.rate))), min(*churnTime, stepTime), nil)
		if o.strain() != "" {
			last = o
			break
		}
		held = o
	}
	kept, gaveWay := "no rate was held", "nothing gave way"
	if held.strain() == "" {
		kept = sprintf("**%d changes a second** were held", held.rate)
	}
	if last.strain() != "" {
		gaveWay = sprintf("at %d, %s", last.rate, last.strain())
	}
	note("A churning fleet at rising rates", "%s; %s", kept, gaveWay)
	return held
}
