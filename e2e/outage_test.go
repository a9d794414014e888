package e2e

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

// footprint is what a process holds on to.
type footprint struct{ goroutines, heapBytes float64 }

var heapAlloc = regexp.MustCompile(`(?m)^# HeapAlloc = (\d+)$`)

// footprint takes the heap's size from the text profile, which reads it right
// after a collection. A later request would also count the garbage of the ones
// before: over a megabyte for each compressed answer.
func (d *daemon) footprint() footprint {
	d.t.Helper()
	var size []string
	// The second collection empties the pools.
	for range 2 {
		status, profile, err := d.get("/debug/pprof/heap?gc=1&debug=1")
		if size = heapAlloc.FindStringSubmatch(profile); size == nil {
			d.t.Fatalf("no heap size in the profile: status %d, %v", status, err)
		}
	}
	heapBytes, err := strconv.ParseFloat(size[1], 64)
	check(d.t, err)
	return footprint{goroutines: d.metric("go_goroutines"), heapBytes: heapBytes}
}

// Each round replaces every pod. Keeping 100 bytes for each would show as 2 MB
// in the short run.
func TestFootprintStaysFlatThroughAnOutage(t *testing.T) {
	t.Parallel()
	const pods, slackBytes, slackGoroutines = 200, 1 << 20, 10
	rounds := 100
	if *soak {
		rounds = 3000
	}
	for _, lost := range []string{"Consul", "the writer"} {
		t.Run("of "+lost, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			c, toConsul := w.privateCluster("east"), w.proxy(w.consul.Address)
			writer := w.writerVia(toConsul.Address, "--pprof")
			toWriter := w.proxy(writer.Address)
			watcher := c.watcher(toWriter.Address, "--pprof")
			first := 0
			churn := func(rounds int) {
				for range rounds {
					first = (first + pods) % 130000
					c.apply(kube.Slice("web", kube.Pods(first, pods)...))
					time.Sleep(100 * time.Millisecond)
				}
			}
			c.deploy("web", podIPs(first, pods)...)
			w.await("web", passing(podIPs(first, pods)...)...)

			link, target := toConsul, w.consul.Address
			if lost == "the writer" {
				link, target = toWriter, writer.Address
			}
			link.Retarget("")
			link.Drop()
			churn(20)
			early := map[*daemon]footprint{writer: writer.footprint(), watcher: watcher.footprint()}
			churn(rounds)
			for process, was := range early {
				is := process.footprint()
				summary := fmt.Sprintf("%s: from %.0f to %.0f goroutines, from %.2f to %.2f MB of heap",
					process.Args[0], was.goroutines, is.goroutines, was.heapBytes/1e6, is.heapBytes/1e6)
				t.Log(summary)
				if is.goroutines > was.goroutines+slackGoroutines || is.heapBytes > was.heapBytes+slackBytes {
					t.Error("grew; " + summary)
				}
			}

			// The outage was real: none of the churn has reached the catalog.
			check(t, w.has("web", passing(podIPs(0, pods)...)...)())
			link.Retarget(target)
			w.await("web", passing(podIPs(first, pods)...)...)
		})
	}
}
