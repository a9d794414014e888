package bench

import (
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

// changes counts the instances that the writer has written or removed.
func (d *deployment) changes() (count float64) {
	for _, series := range d.metric(d.writer, "rollcall_writer_changes_total") {
		count += series.GetCounter().GetValue()
	}
	return count
}
