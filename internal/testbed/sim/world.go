package sim

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/testbed/sim/model"
	"github.com/rollcall/rollcall/internal/testbed/sim/oracle"
)

// world is a run in progress. One goroutine takes the steps.
type world struct {
	*trace
	// dice are for whatever no step decides.
	dice     *dice
	oracle   *oracle.Oracle
	consul   *model.Consul
	network  network
	writers  []*site
	clusters []*cluster
	running  sync.WaitGroup

	backups []*model.State    // of Consul, from before each step
	denied  condition[string] // a Consul name that no writer may write

	mu sync.Mutex
	// trouble ends every spell when it ends.
	trouble    context.Context
	endTrouble context.CancelFunc
}

// Run plays a scenario up to the first broken promise, and leaves no goroutine behind.
func Run(scenario Scenario) Outcome {
	w := newWorld(scenario)
	defer w.close()
	all := merged(changes, faults, trials, actions{settleAction: func(w *world, _ *dice) { w.settle() }})
	for _, step := range scenario.Steps {
		if w.failed() {
			break
		}
		w.revive()
		w.backups = append(w.backups, w.consul.State())
		w.note("STEP %v", step)
		all[step.Action](w, newDice(scenario.Seed, step.Dice))
		w.revive()
		time.Sleep(step.Wait)
	}
	return w.result()
}

func newWorld(scenario Scenario) *world {
	w := &world{trace: &trace{began: time.Now()}, dice: newDice(scenario.Seed, 0), network: network{ports: map[string]*port{}}}
	w.trouble, w.endTrouble = context.WithCancel(context.Background())
	w.oracle = oracle.New(reapHold, w.violated)
	w.consul = model.Start(model.Options{Version: scenario.Consul, Refuse: w.refuse, Observe: func(entry model.Entry) {
		w.note("raft %d: %v", entry.Index, entryText(entry))
		w.oracle.Observe(entry)
	}})
	w.note("Consul is %v; the clusters are %+v", scenario.Consul, scenario.Clusters)
	w.makeNode(oracle.Elsewhere)
	for n := range scenario.Writers {
		w.writers = append(w.writers, w.newSite(fmt.Sprintf("writer-%d", n)))
	}
	for n, deployment := range scenario.Clusters {
		c := w.newCluster(string(rune('a'+n)), deployment)
		if w.clusters = append(w.clusters, c); c.Adopt {
			c.inherit()
		}
	}
	return w
}

func (w *world) cluster(id string) *cluster {
	return w.clusters[slices.IndexFunc(w.clusters, func(c *cluster) bool { return c.id == id })]
}

func (w *world) replicas() (all []*replica) {
	for _, s := range w.writers {
		all = append(all, &s.replica)
	}
	for _, c := range w.clusters {
		for _, p := range c.watchers {
			all = append(all, &p.replica)
		}
	}
	return all
}

func (w *world) revive() {
	for _, r := range w.replicas() {
		r.revive()
	}
}

// heal ends every fault. What was held up arrives now.
func (w *world) heal() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.endTrouble()
	w.trouble, w.endTrouble = context.WithCancel(context.Background())
}

func (w *world) close() {
	w.heal()
	for _, r := range w.replicas() {
		r.end((*process).kill, 0)
	}
	w.running.Wait()
	time.Sleep(time.Minute) // for goroutines of libraries that end on a timer
}
