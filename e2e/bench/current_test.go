package bench

import (
	"testing"
	"time"

	"github.com/rollcall/rollcall/watcher/stream"
)

// BenchmarkStayingCurrent meters an idle watcher over a whole resync interval, so
// that every kind of check is included.
func BenchmarkStayingCurrent(b *testing.B) {
	d := newDeployment(b).start(clusterOf(b, medium))
	shares := meter(b, d.watcher.Process)
	time.Sleep(stream.DefaultResyncInterval + 10*time.Second)
	share := shares()[0]

	checks := map[string]float64{}
	for _, m := range d.metric(d.watcher, "rollcall_watcher_view_checks_total") {
		checks[m.GetLabel()[0].GetValue()] = m.GetCounter().GetValue()
	}
	failures := d.metric(d.watcher, "rollcall_watcher_kubernetes_failures_total")[0].GetCounter().GetValue()
	report("An idle watcher's share of a core over 10 minutes, 10,000 instances", share < 1 && checks["right"] > 0 && failures == 0,
		"1%, no new list", "%.2f%%, with %.0f checks and %.0f new lists", share, checks["right"], failures)
}
