package sim

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/internal/testbed/bubble"
)

var (
	firstSeed = flag.Int("seed", 1, "the first seed")
	seeds     = flag.Int("seeds", 200, "how many seeds to run")
	keepGoing = flag.Bool("keep-going", false, "go on after a seed has failed")
	shrink    = flag.Bool("shrink", false, "leave out the steps that a failure does not need")
	promise   = flag.String("promise", "", "fail only if this promise is the first to break")
	traces    = flag.String("traces", "", "write the trace of each failure to this directory, and not to the log")
)

// TestSimulation has workers in place of parallel subtests, which would all be
// started, and kept in memory, before the first one ran.
func TestSimulation(t *testing.T) {
	t.Setenv("GODEBUG", "tracebacklabels=1")          // a panic or a hang shows the seed beside each goroutine
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // the heap is small, and mostly garbage
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for seed := *firstSeed; seed < *firstSeed+*seeds && (*keepGoing || !t.Failed()); seed++ {
		workers.Go(func() error {
			t.Run(strconv.Itoa(seed), func(t *testing.T) { testSeed(t, seed) })
			return nil
		})
	}
	must(workers.Wait())
}

func testSeed(t *testing.T, seed int) {
	scenario := Generate(seed)
	outcome := play(t, scenario)
	if outcome.Broken == "" || *promise != "" && *promise != string(outcome.Broken) {
		return
	}
	if *shrink {
		outcome = shrunk(t, scenario, outcome)
	}
	saveTrace(t, seed, outcome)
	t.Errorf("seed %d breaks %q: %s\nreplay: go test ./internal/testbed/sim -run Simulation -count 100 -failfast -seed %[1]d -seeds 1 -shrink",
		seed, outcome.Broken, outcome.How)
}

func play(t *testing.T, scenario Scenario) (outcome Outcome) {
	pprof.Do(t.Context(), pprof.Labels("seed", strconv.Itoa(scenario.Seed)), func(context.Context) {
		bubble.Test(t, func(*testing.T) { outcome = Run(scenario) })
	})
	return outcome
}

// shrunk drops each step without which the same promise breaks. Unlike rapid's
// shrinker it copes with a failure that shows only in some runs.
func shrunk(t *testing.T, scenario Scenario, outcome Outcome) Outcome {
	const tries = 10
	for i := range slices.Backward(scenario.Steps) {
		shorter := scenario
		shorter.Steps = slices.Delete(slices.Clone(scenario.Steps), i, i+1)
		for range tries {
			if next := play(t, shorter); next.Broken == outcome.Broken {
				scenario, outcome = shorter, next
				break
			}
		}
	}
	return outcome
}

func saveTrace(t *testing.T, seed int, outcome Outcome) {
	if *traces == "" {
		t.Log("\n" + outcome.Trace())
	} else if err := os.WriteFile(filepath.Join(*traces, strconv.Itoa(seed)+".txt"), []byte(outcome.Trace()), 0o644); err != nil {
		t.Error(err)
	}
}
