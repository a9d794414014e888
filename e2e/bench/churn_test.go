package bench

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/testbed/stack"
	"github.com/rollcall/rollcall/writer"
)

var (
	churnTime     = flag.Duration("churn-time", 5*time.Minute, "how long Churn runs rollcall, and then the bare requests; its other phases last no longer")
	churnClusters = flag.Int("churn-clusters", 250, "clusters of 400 instances in Churn")
	churnRate     = flag.Int("churn-rate", 325, "changes a second in Churn, beside those of the timed pods")
	churnImported = flag.Int("churn-imported", 100, "names that some cluster of Churn imports; each imports 100 of them")
	churnAudit    = flag.Duration("churn-audit", writer.DefaultAuditInterval, "the writers' --audit-interval in Churn")
	churnKill     = flag.Bool("churn-kill", true, "have Churn kill a writer")
	churnSteps    = flag.Int("churn-steps", 5, "most steps of Churn, each with half as many changes again")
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

// carrier takes the world's changes to Consul and to the importers.
type carrier interface {
	// carry must not block.
	carry(p place, before, after pod)
	// backlog counts the changes that are not yet known to be in Consul.
	backlog() int
	views() []*view
}

// churn runs one phase after another on one fleet.
type churn struct {
	*churnFleet
	carrier carrier
	// catalog is from the end of the last phase.
	catalog catalog
	// updating keeps the writes of each timed slice in order.
	updating [servicesEach]sync.Mutex
	phases   *table
}

// phaseResult is what one phase measured.
type phaseResult struct {
	delays  samples
	changes int
	// backlog is from the moment of the last change. caughtUp is the time from then until every importer was right.
	backlog  int
	caughtUp time.Duration
	entries  uint64
	cpu      string
	counts
	wrongDeletes int
}

func (o phaseResult) entriesEach() float64 { return float64(o.entries) / float64(o.changes) }

// strain names the worst way in which the fleet has suffered, or is "".
func (o phaseResult) strain() string {
	switch {
	case o.leasesLost > 0:
		return "leases were lost"
	case o.reopened > 0:
		return "streams broke"
	case o.failed > 0:
		return "requests to Consul failed"
	case o.caughtUp > promptly:
		return "a backlog of over 1 s was left"
	case o.delays.percentile(99) > promptly:
		return "the p99 passed 1 s"
	}
	return ""
}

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
	note("A churning fleet at rising rates", "%s", c.climb(rate, steady))
	if *churnKill {
		c.kill(rate)
	}
	c.carrier = f.startBare(c.catalog)
	bare := c.run("bare", rate, *churnTime, nil)

	work := sprintf("%d clusters, %d instances, %d changes a second", len(f.members), len(c.catalog), rate)
	report(work+": backlog at the end", steady.caughtUp <= promptly, "none", "%d changes in flight; every importer right after %s; bare %d and %s",
		steady.backlog, short(steady.caughtUp), bare.backlog, short(bare.caughtUp))
	reportRatio(sprintf("A pod turns unready, to its endpoint in another cluster, median of %d", len(steady.delays)), steady.delays.median(), "bare", bare.delays.median(), 1.5)
	reportRatio("The same, p99", steady.delays.percentile(99), "bare", bare.delays.percentile(99), 2)
	ratio := steady.entriesEach() / bare.entriesEach()
	report("Raft entries for each change", ratio <= 1, "1x", "%d for %d changes, **%.2fx** bare (%d for %d)", steady.entries, steady.changes, ratio, bare.entries, bare.changes)
}

// kill runs a phase in which the timed exporter's writer dies.
func (c *churn) kill(rate int) {
	victim := c.writerOf(c.source, exportsThrough)
	served := map[bool]string{true: "both timed clusters", false: "the timed exporter"}[victim == c.writerOf(c.sink, importsThrough)]
	killed := c.run("kill", rate, min(*churnTime, 2*leaseShows), victim.writer.Process)
	report("In that fleet, SIGKILL of the writer of "+served, killed.wrongDeletes+killed.leasesLost == 0, "no wrong delete, no lease lost",
		"longest delay %s; %d wrong deletes; %d leases lost; catalog and imports right %s after the last change",
		short(killed.delays.percentile(100)), killed.wrongDeletes, killed.leasesLost, short(killed.caughtUp))
}

// climb raises the rate until something gives way, and says what.
func (c *churn) climb(rate int, last phaseResult) string {
	for step := 1; step <= *churnSteps && last.strain() == ""; step++ {
		rate += rate / 2
		last = c.run(fmt.Sprint("step", step), rate, min(*churnTime, stepTime), nil)
	}
	return sprintf("at %d changes a second, %s", rate, cmp.Or(last.strain(), "nothing has given way"))
}

// run is one phase. It kills the victim, if there is one, in the middle. It fails unless the catalog and all imports end up right.
func (c *churn) run(phase string, rate int, span time.Duration, victim *stack.Process) (o phaseResult) {
	ctx, giveUp := context.WithCancel(c.b.Context())
	defer giveUp()
	c.play(ctx, c.recoveries(), time.Now())
	c.catchUp()
	edits := c.schedule(rate, span)

	c.profiler.phase(phase)
	before, index, cpu, start := c.totals(), c.raftIndex(), c.meter(victim), time.Now()
	if victim != nil {
		defer time.AfterFunc(span/2, victim.Kill).Stop()
	}
	var probes errgroup.Group
	probes.Go(func() (err error) {
		o.delays, err = c.probe(ctx, giveUp, start, span)
		return err
	})
	played, end := c.play(ctx, edits, start), time.Now()
	if played < len(edits) {
		phase += ", given up after " + short(end.Sub(start))
	}
	o.backlog, o.cpu = c.carrier.backlog(), cpu()
	c.profiler.phase("check")
	check(c.b, probes.Wait())
	c.catchUp()
	o.caughtUp, o.entries, o.changes = time.Since(end), c.raftIndex()-index, played+2*len(o.delays)
	reads, seconds := c.totals().since(before), time.Since(start).Seconds()

	if victim != nil {
		time.Sleep(time.Until(start.Add(span/2 + leaseShows)))
	}
	o.counts, o.wrongDeletes = c.totals().since(before), c.verify()
	if o.wrongDeletes > 0 {
		c.b.Errorf("%s: live instances went missing %d times", phase, o.wrongDeletes)
	}
	c.phases.add(phase, sprintf("%.0f", float64(o.changes)/end.Sub(start).Seconds()),
		short(o.delays.median()), short(o.delays.percentile(99)), short(o.delays.percentile(100)), sprintf("%d; %s", o.backlog, short(o.caughtUp)),
		sprintf("%.2f", o.entriesEach()), o.cpu, sprintf("%.0f; %.0f", float64(reads.nodeReads)/seconds, float64(reads.nameReads)/seconds),
		sprintf("%d", o.failed), sprintf("%d", o.reopened), sprintf("%d", o.leasesLost), sprintf("%d", o.wrongDeletes))
	return o
}

// play makes each edit at its time, whatever has become of the earlier ones, and returns how many it made.
func (c *churn) play(ctx context.Context, edits []edit, start time.Time) int {
	for n, e := range edits {
		if time.Sleep(time.Until(start.Add(e.at))); ctx.Err() != nil {
			return n
		}
		before, after := c.apply(e)
		c.carrier.carry(e.place, before, after)
	}
	return len(edits)
}

// probe turns one pod of the timed exporter after another unready, and ready again once that has arrived.
// No probe waits for another, so a stall counts for as many samples as it lasts.
func (c *churn) probe(ctx context.Context, giveUp func(), start time.Time, span time.Duration) (samples, error) {
	var (
		group  errgroup.Group
		delays = make(samples, span/probeEvery)
		n      int
	)
	for ; n < len(delays) && ctx.Err() == nil; n++ {
		time.Sleep(time.Until(start.Add(time.Duration(n) * probeEvery)))
		p, delay := place{c.exporter, n % servicesEach, n / servicesEach % perService}, &delays[n]
		group.Go(func() (err error) {
			defer time.AfterFunc(hopeless, giveUp).Stop()
			if *delay, err = c.flip(p); err == nil {
				_, err = c.flip(p)
			}
			return err
		})
	}
	return delays[:n], group.Wait()
}

// flip returns the time from the answer of the exporter's API server to the importer's watch event.
func (c *churn) flip(p place) (time.Duration, error) {
	c.updating[p.service].Lock()
	before, after := c.apply(edit{place: p})
	arrived := c.slices.expect(after)
	err := c.source.update(c.b.Context(), p.slice(p.service))
	answered := time.Now()
	c.updating[p.service].Unlock()
	if err != nil {
		return 0, err
	}
	c.carrier.carry(p, before, after)
	select {
	case at := <-arrived:
		return at.Sub(answered), nil
	case <-time.After(patience):
		return 0, fmt.Errorf("no imported slice showed %+v", after)
	}
}

// catchUp waits until there is no backlog, and every importer has the truth.
func (c *churn) catchUp() {
	t := c.truth()
	lag := func() (err error) {
		if count := c.carrier.backlog(); count > 0 {
			return fmt.Errorf("%d changes are not committed", count)
		}
		for _, v := range c.carrier.views() {
			err = errors.Join(err, v.differs(t))
		}
		return err
	}
	for start, err := time.Now(), lag(); err != nil; err = lag() {
		if time.Since(start) > patience || c.b.Failed() {
			c.b.Fatalf("%v\n%s\n%s", err, c.writers[0].writer.Tail(), c.sink.watcher.Tail())
		}
		time.Sleep(rest)
	}
}

// verify fails unless the catalog is the truth. It returns how often, since the last call, a live
// instance was deleted from the catalog or from an import.
func (c *churn) verify() (wrongDeletes int) {
	earlier := c.catalog
	c.catalog = c.readCatalog()
	check(c.b, c.catalog.differs(c.truth()))
	for _, v := range c.carrier.views() {
		wrongDeletes += int(v.lost.Swap(0))
	}
	return wrongDeletes + c.catalog.recreatedSince(earlier)
}
