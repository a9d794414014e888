// Package bench measures the rollcall binary against real servers, beside
// baselines from the same run. Run it with make bench. It needs Linux.
package bench

import (
	"flag"
	"log"
	"os"
	"slices"
	"testing"
	"time"
)

var (
	runs   = flag.Int("runs", 3, "runs behind each median")
	shrink = flag.Int("shrink", 1, "divide the sizes of most benchmarks by this `number`, such as 5 or 10, to try them quickly")
)

// shrunk applies -shrink to a size.
func shrunk(size int) int { return size / *shrink }

// sharedDir holds the files of the API servers, which outlive a benchmark.
var sharedDir string

func TestMain(m *testing.M) {
	var err error
	if sharedDir, err = os.MkdirTemp("", "rollcall-bench-"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(sharedDir)
	defer stopClusters()
	flag.Parse()
	if *runs < 1 || *shrink < 1 || 20%*shrink != 0 {
		log.Panic("-runs must be at least 1, and -shrink must divide 20")
	}
	m.Run()
	printTables()
	if *chartFile != "" {
		if err := drawChart(*chartFile); err != nil {
			log.Panic(err) // Unlike Fatal, this stops the clusters.
		}
	}
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// timed returns how long work takes.
func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

// samples are the durations of several runs.
type samples []time.Duration

func (s *samples) add(d time.Duration) { *s = append(*s, d) }

func (s samples) percentile(p int) time.Duration {
	return slices.Sorted(slices.Values(s))[(len(s)-1)*p/100]
}

func (s samples) median() time.Duration { return s.percentile(50) }

// widths are the numbers of requests in flight among which a baseline takes its best.
var widths = []int{1, 2, 4, 8, 16}

// byWidth holds a baseline's samples for each of widths.
type byWidth map[int]samples

func (w byWidth) add(width int, d time.Duration) { w[width] = append(w[width], d) }

func (w byWidth) bestWidth() (best int) {
	for width, s := range w {
		if best == 0 || s.median() < w[best].median() {
			best = width
		}
	}
	return best
}

func (w byWidth) best() time.Duration { return w[w.bestWidth()].median() }
