package e2e

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/rollcall/rollcall/internal/testbed/stack/consul"
	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

var (
	chaosSeed   = flag.Uint64("chaos.seed", 1, "seed of the faults' order and of the churn")
	chaosRounds = flag.Int("chaos.rounds", 1, "how often each fault happens")
)

// frozenFor is longer than a watcher waits for a silent writer, and than the lease's TTL.
const frozenFor = 6 * time.Second

// chaos is two clusters, two writers and three Consul servers. East has its own
// API server and one watcher; west has two watchers that elect a leader.
type chaos struct {
	*world
	east, west   *cluster
	writers      []*daemon
	eastWatcher  *daemon
	westWatchers []*daemon

	snapshot      []byte
	snapshotIndex uint64
	probes        int
}

var faults = map[string]func(*chaos){
	"SIGKILL of a watcher":     func(c *chaos) { c.eastWatcher.restart() },
	"SIGSTOP of a watcher":     func(c *chaos) { freeze(c.eastWatcher, frozenFor) },
	"SIGKILL of a leader":      func(c *chaos) { c.westLeader().restart() },
	"SIGSTOP of a leader":      func(c *chaos) { freeze(c.westLeader(), 3*frozenFor) },
	"SIGKILL of a writer":      func(c *chaos) { c.eastWriter().restart() },
	"SIGSTOP of a writer":      func(c *chaos) { freeze(c.eastWriter(), frozenFor) },
	"loss of Consul's leader":  (*chaos).loseConsulLeader,
	"restart of Consul":        func(c *chaos) { check(c.t, c.consul.Restart(c.t.Context())) },
	"restart of an API server": func(c *chaos) { check(c.t, c.east.Restart(c.t.Context())) },
	"restore of a snapshot":    (*chaos).restoreSnapshot,
}

func TestChaosLeavesNoGapAndEndsExact(t *testing.T) {
	t.Parallel()
	c := newChaos(t)
	churns := []*churn{newChurn(c.east, *chaosSeed), newChurn(c.west, *chaosSeed+1)}
	exact := func() error {
		return sameSet("instances", append(churns[0].wanted(), churns[1].wanted()...), c.describeChurned())
	}
	eventually(t, exact)
	c.saveSnapshot()
	observer := c.observeWith(c.judgeAnchors, churnedNames()...)
	for _, churn := range churns {
		churn.start()
	}

	random, names := rand.New(rand.NewPCG(*chaosSeed, 1)), slices.Sorted(maps.Keys(faults))
	for range *chaosRounds {
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		for _, name := range names {
			start := time.Now()
			faults[name](c)
			// West is not waited for, so its election overlaps the faults that follow.
			c.probeEast()
			t.Logf("%s %s: east syncs again after %v", start.Format("15:04:05.000"), name, time.Since(start).Round(100*time.Millisecond))
		}
	}

	for _, churn := range churns {
		churn.stop()
	}
	eventually(t, exact)
	throughout(t, 2*time.Second, exact)
	views := observer.stop()
	t.Logf("seed %d: %d faults, %d pod changes, %d views judged", *chaosSeed, *chaosRounds*len(names), churns[0].changes+churns[1].changes, views)
	for _, churn := range churns {
		if churn.changes < len(names) {
			t.Errorf("%s had only %d pod changes beside %d kinds of fault", churn.cluster.id, churn.changes, len(names))
		}
	}
	if views < 100 {
		t.Errorf("the observer judged only %d views", views)
	}
}

func newChaos(t *testing.T) *chaos {
	// No automatic Raft snapshots: see judgeAnchors.
	w := newWorldWith(t, consul.Options{Servers: 3, Config: map[string]any{"raft_snapshot_threshold": 1 << 30}})
	c := &chaos{world: w, east: w.privateCluster("east"), west: w.cluster("west")}
	one, two, three := w.consul.Servers[0].URL, w.consul.Servers[1].URL, w.consul.Servers[2].URL
	for _, servers := range [][]string{{one, two, three}, {three, two, one}} {
		c.writers = append(c.writers, w.writerVia(strings.Join(servers, ","), "--audit-interval=2s"))
	}
	writers := c.writers[0].Address + "," + c.writers[1].Address
	c.eastWatcher = c.east.watcher(writers, "--lease-ttl=5s", "--resync-interval=7s")
	for range 2 {
		c.westWatchers = append(c.westWatchers, c.west.watcher(writers, c.west.electedFlags()...))
	}
	return c
}

// judgeAnchors allows one change of CreateIndex that is not rollcall's doing:
// older versions of Consul give all that they load from a snapshot its index, at a
// restore or a restart. Whatever is written during the faults has a higher one.
func (c *chaos) judgeAnchors(service string) func([]*api.ServiceEntry) error {
	baseline := catalog{}.add(c.instances(service))
	return func(entries []*api.ServiceEntry) error {
		for key, is := range (catalog{}).add(entries) {
			if was := baseline[key]; was != nil && is.Service.CreateIndex <= c.snapshotIndex {
				was.Service.CreateIndex = is.Service.CreateIndex
			}
		}
		return baseline.keptIn(entries)
	}
}

// probeEast waits for a new change to reach the catalog.
func (c *chaos) probeEast() {
	c.t.Helper()
	c.probes++
	c.east.deploy("probe", kube.PodIP(c.probes))
	c.await("probe", passing(kube.PodIP(c.probes))...)
}

func freeze(process *daemon, period time.Duration) {
	process.Pause()
	time.Sleep(period)
	process.Resume()
}

func pick(t *testing.T, processes []*daemon, what string, is func(*daemon) bool) (found *daemon) {
	t.Helper()
	eventually(t, func() error {
		i := slices.IndexFunc(processes, is)
		if i < 0 {
			return fmt.Errorf("no process is %s", what)
		}
		found = processes[i]
		return nil
	})
	return found
}

func (c *chaos) westLeader() *daemon {
	return pick(c.t, c.westWatchers, "west's leader", func(d *daemon) bool { return d.metric("rollcall_watcher_leader") == 1 })
}

func (c *chaos) eastWriter() *daemon {
	return pick(c.t, c.writers, "east's writer", func(d *daemon) bool {
		east, err := d.describeCluster("east")
		return err == nil && east.GetStream() != nil
	})
}

func (c *chaos) loseConsulLeader() {
	var leader *consul.Server
	eventually(c.t, func() (err error) {
		leader, err = c.consul.Leader()
		return err
	})
	leader.Kill()
	eventually(c.t, func() error {
		_, err := c.consul.Leader()
		return err
	})
	time.Sleep(time.Second)
	check(c.t, errors.Join(leader.Restart(), c.consul.AwaitReady(c.t.Context())))
}

func (c *chaos) saveSnapshot() {
	eventually(c.t, func() (err error) {
		c.snapshot, err = c.consul.SaveSnapshot()
		return err
	})
	c.snapshotIndex = c.raftIndex()
}

func (c *chaos) restoreSnapshot() {
	eventually(c.t, func() error { return c.consul.RestoreSnapshot(c.snapshot) })
}
