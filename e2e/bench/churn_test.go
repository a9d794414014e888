package bench

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

const swapped = 450

// bareSwaps times replacing instances by as many others, additions first, in a Consul that holds the rest too.
func bareSwaps(from *datacenter, replaced func(instance) bool) time.Duration {
	d, all := newDatacenter(from.b), from.instances()
	defer d.close()
	d.createNodes(from.syncNodes())
	d.bare(4, additions(all))

	old := slices.DeleteFunc(all, func(in instance) bool { return !replaced(in) })
	next := slices.Clone(old)
	for i := range next {
		next[i].Service.ID += "x"
		next[i].Check.ServiceID += "x"
		next[i].Check.CheckID += "x"
	}
	took := byWidth{}
	for range *runs {
		for _, width := range widths {
			took.add(width, d.bare(width, additions(next))+d.bare(width, removals(old)))
			old, next = next, old
		}
	}
	return took.best()
}

func BenchmarkSwap(b *testing.B) {
	c := clusterOf(b, small)
	c.lend(b, kube.Service("swap", kube.Headless), slice("swap", small, swapped))
	d := newDeployment(b).start(c)
	await := d.commits()
	var took samples
	for run := range *runs * len(widths) {
		time.Sleep(rest)
		check(b, c.update(b.Context(), slice("swap", small+(run+1)*swapped%large, swapped)))
		took.add(timed(func() { await(2 * swapped) }))
	}
	d.stop()
	bare := bareSwaps(d.datacenter, func(in instance) bool { return in.Service.Service == "swap" })
	reportRatio("450 pods swapped for 450, beside 1,000 instances", took.median(), "bare", bare, 2)
}

// BenchmarkChurn replaces all the pods of one Service after another, at half the rate at which bare transactions can.
func BenchmarkChurn(b *testing.B) {
	const periods, period = 6, 15 * time.Second // two audits each
	c := clusterOf(b, medium)
	d := newDeployment(b).start(c)
	firstNode := d.syncNodes()[0]
	bareRate := 1000 / bareSwaps(d.datacenter, func(in instance) bool { return in.Node == firstNode }).Seconds()
	interval := time.Duration(perService / (bareRate / 2) * float64(time.Second))
	updates, services := int(period/interval), medium/perService

	d.phase("churn")
	var (
		backlogs   []float64 // pods replaced in Kubernetes and not yet in Consul
		changes    = d.changes()
		sum, count = d.histogram(d.watcher, "rollcall_watcher_change_to_ack_seconds")
		shares     = meter(b, d.Process, c.Process, c.etcd.Process, d.writer.Process, d.watcher.Process)
		start      = time.Now()
	)
	for first := 0; first < periods*updates; first += updates {
		check(b, inParallel(b, 64, updates, func(ctx context.Context, n int) error {
			n += first
			time.Sleep(time.Until(start.Add(time.Duration(n) * interval)))
			return c.update(ctx, slice(serviceName(n%services), (n+services)*perService%large, perService))
		}))
		backlogs = append(backlogs, float64((first+updates)*perService)-(d.changes()-changes)/2)
	}
	rate := float64(periods*updates*perService) / time.Since(start).Seconds()
	b.Logf("percent of a core for Consul, the API server, etcd, the writer and the watcher: %.0f", shares())
	newSum, newCount := d.histogram(d.watcher, "rollcall_watcher_change_to_ack_seconds")
	// A backlog comes and goes with each round. One that grows has a rising floor.
	keptUp := slices.Min(backlogs[periods/2:]) <= max(slices.Min(backlogs[:periods/2]), rate)
	report("Sustained churn at half of bare's rate, among 10,000 instances", rate >= 0.49*bareRate && keptUp, "no growing backlog",
		"%.0f pods replaced a second, %.0f%% of bare; mean delay %.2g s; pods behind, every 15 s: %.0f",
		rate, 100*rate/bareRate, (newSum-sum)/(newCount-count), backlogs)
}

// changes counts the instances that the writer has written or removed.
func (d *deployment) changes() (count float64) {
	for _, series := range d.metric(d.writer, "rollcall_writer_changes_total") {
		count += series.GetCounter().GetValue()
	}
	return count
}
