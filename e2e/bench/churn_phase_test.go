package bench

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/internal/testbed/stack"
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
	rate    int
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

// run is one phase. It kills the victim, if there is one, in the middle. It fails unless the catalog and all imports end up right.
func (c *churn) run(phase string, rate int, span time.Duration, victim *stack.Process) (o phaseResult) {
	ctx, giveUp := context.WithCancel(c.b.Context())
	defer giveUp()
	c.play(ctx, c.recoveries(), time.Now())
	c.catchUp()
	edits := c.schedule(rate, span)
	o.rate = rate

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
		time.Sleep(time.Until(start.Add(e.at)))
		if ctx.Err() != nil {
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
