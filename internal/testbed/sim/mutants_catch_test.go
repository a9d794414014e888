package sim

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/sim/oracle"
)

const (
	// lastMutantSeed is where the search for a mutant's failure gives up.
	lastMutantSeed = 10000
	// controlRuns is how often a seed that a mutant fails is played again, with and without the mutation.
	controlRuns = 20
)

// simulator is one build of the simulation. It returns the first breach that a search finds, or nil.
type simulator func(search) (*breach, error)

// search is a series of seeds, played a number of times.
type search struct {
	first, last, runs int
	// promise is the only one that counts. If it is empty, all do.
	promise     oracle.Promise
	importsOnly bool
	trafficOnly bool
}

func (s search) flags() []string {
	return []string{
		"-test.run=^TestSimulation$", "-test.failfast", fmt.Sprint("-test.count=", s.runs),
		fmt.Sprint("-seed=", s.first), fmt.Sprint("-seeds=", s.last-s.first+1), "-promise=" + string(s.promise),
		fmt.Sprint("-imports-only=", s.importsOnly), fmt.Sprint("-traffic-only=", s.trafficOnly),
	}
}

// breach is a seed that broke a promise.
type breach struct {
	seed    int
	verdict string
}

var verdictPattern = regexp.MustCompile(`seed (\d+) breaks .{0,200}`)

// readBreach interprets a simulator's end. A failure without a verdict, such as a panic, is an error.
func readBreach(output string, exit error) (*breach, error) {
	if exit == nil {
		return nil, nil
	}
	match := verdictPattern.FindStringSubmatch(output)
	if match == nil {
		return nil, fmt.Errorf("the simulation failed without a verdict: %w\n%s", exit, output)
	}
	seed, err := strconv.Atoi(match[1])
	return &breach{seed, match[0]}, err
}

// catch finds a seed that breaks the promise because of the mutation: the mutated
// build breaks it twice, and the original keeps every promise on that seed.
func catch(promise oracle.Promise, mutated, original simulator) (*breach, error) {
	for first := 1; first <= lastMutantSeed; {
		found, err := mutated(search{first: first, last: lastMutantSeed, runs: 1, promise: promise})
		if err != nil {
			return nil, err
		}
		if found == nil {
			break
		}
		control, err := original(search{first: found.seed, last: found.seed, runs: controlRuns})
		if err != nil {
			return nil, err
		}
		if control != nil {
			return nil, fmt.Errorf("without the mutation, %s", control.verdict)
		}
		// A failure that is too rare to repeat may also be too rare for the control to show.
		again, err := mutated(search{first: found.seed, last: found.seed, runs: controlRuns, promise: promise})
		if err != nil || again != nil {
			return again, err
		}
		first = found.seed + 1
	}
	return nil, fmt.Errorf("no seed broke %q repeatably", promise)
}

func TestOnlyAFailureThatTheMutationCausesIsACatch(t *testing.T) {
	// failing is a build that fails one seed, at most so many times.
	failing := func(seed, times int) simulator {
		return func(s search) (*breach, error) {
			if seed < s.first || seed > s.last || times == 0 {
				return readBreach("PASS", nil)
			}
			times--
			return readBreach(fmt.Sprintf("seed %d breaks %q: a gap", seed, oracle.NoGap), errors.New("exit status 1"))
		}
	}
	sound := failing(0, 0)
	crashing := func(search) (*breach, error) { return readBreach("panic: nil map", errors.New("exit status 2")) }
	for name, test := range map[string]struct {
		mutated, original simulator
		want              string
	}{
		"caught":                 {failing(7, 2), sound, ""},
		"survives":               {sound, sound, "no seed broke"},
		"fails only once":        {failing(7, 1), sound, "no seed broke"},
		"the original fails too": {failing(7, 2), failing(7, 1), "without the mutation, seed 7"},
		"the mutant crashes":     {crashing, sound, "without a verdict"},
		"the original crashes":   {failing(7, 2), crashing, "without a verdict"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := catch(oracle.NoGap, test.mutated, test.original)
			expectError(t, err, test.want)
		})
	}
}
