package sim

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/testbed/sim/oracle"
)

const (
	settleAction = "settle"
	// recovery covers a Consul session, a lease, a hold and the longest backoff.
	recovery = 3 * time.Minute
	// rest covers an audit, a resync and a watcher's longest backoff.
	rest = 8 * time.Second
	// promptly is a few dozen requests, and less than any backoff or timeout.
	promptly = 200 * time.Millisecond
)

// trials check the promises that say what must happen. Each starts from rest.
var trials = actions{
	"repair within the audit interval": fromRest(func(c *cluster, d *dice) {
		damage[pick(d, damage.names()...)](c.world, d)
		c.world.within(auditInterval, oracle.Converges, c.world.differences)
	}),
	"sync beside a denied Service": fromRest(func(c *cluster, d *dice) {
		bad := c.services[0]
		c.world.denied.set(c.world.untilHealed(), "denied")
		bad.revise("denied", d)
		time.Sleep(pick(d, waits...))
		c.services[1].expectPrompt(d, func(s oracle.Service) bool { return s == bad.key() })
	}),
	"sync beside a failing cluster": fromRest(func(c *cluster, d *dice) {
		bad, f := c.world.clusters[0], pick(d, fate{lost: true, status: http.StatusInternalServerError}, fate{there: forever})
		for _, s := range c.world.writers {
			s.mishaps.set(c.world.untilHealed(), func(r request) fate {
				return when(bytes.Contains(r.body, []byte(oracle.RecordPrefix+bad.id)), f)
			})
		}
		bad.services[0].revise("", d)
		time.Sleep(pick(d, waits...))
		for _, good := range c.world.clusters[1:] {
			good.services[0].expectPrompt(d, func(s oracle.Service) bool { return s.Cluster == bad.id })
		}
	}),
	"restart without a write": fromRest(func(c *cluster, d *dice) {
		for _, r := range c.world.replicas() {
			r.end(pick(d, terminate, (*process).kill), 0)
		}
		c.world.settle()
	}),
	"outlive a cluster": fromRest((*cluster).destroy),
}

func fromRest(trial func(*cluster, *dice)) action {
	return onCluster(func(c *cluster, d *dice) {
		if c.world.settle(); !c.world.failed() {
			trial(c, d)
		}
	})
}

// settle ends all faults, and waits until the catalog is right and no writer writes.
func (w *world) settle() {
	w.note("all faults end")
	w.heal()
	w.revive()
	healed := time.Now()
	w.within(recovery, oracle.Converges, func() []string {
		if time.Since(healed) < rest || time.Since(w.oracle.LastWrite()) < rest {
			return append(w.differences(), "the writers do not come to rest")
		}
		return append(w.differences(), w.unattended()...)
	})
	w.oracle.Settled()
	w.note("settled")
}

// within waits for there to be no complaints.
func (w *world) within(limit time.Duration, promise oracle.Promise, complaints func() []string) {
	for deadline := time.Now().Add(limit); !w.failed(); time.Sleep(min(time.Second, time.Until(deadline))) {
		if left := complaints(); len(left) == 0 {
			return
		} else if !time.Now().Before(deadline) {
			w.violated(promise, fmt.Sprintf("after %v: %s", limit, strings.Join(left, "; ")))
		}
	}
}

func (w *world) differences() []string {
	return w.oracle.Differences(func(oracle.Service) bool { return false })
}

// unattended lists the clusters that no living watcher is syncing.
func (w *world) unattended() (complaints []string) {
	for _, c := range w.clusters {
		r := oracle.RecordOf(w.consul.State(), c.id)
		living := slices.ContainsFunc(c.watchers, func(p *post) bool { return p.process.name == r.Watcher })
		if !living || !r.Locked || !r.StaleSince.IsZero() || !r.HeldSince.IsZero() {
			complaints = append(complaints, fmt.Sprintf("the record of %s is %+v", c.id, r))
		}
	}
	return complaints
}

// revise changes a Service so that it surely needs writing.
func (s *service) revise(alias string, d *dice) {
	s.exists, s.unsynced, s.alias, s.version = true, false, alias, "revised"
	s.publish()
	s.roll(d, 0, 3)
}

func (s *service) expectPrompt(d *dice, excused func(oracle.Service) bool) {
	w := s.cluster.world
	s.revise("", d)
	w.within(promptly, oracle.ContainsFaults, func() []string { return w.oracle.Differences(excused) })
}

// destroy follows a cluster whose watchers never return through its lease.
func (c *cluster) destroy(*dice) {
	w := c.world
	c.restart((*process).kill, forever)
	grace := c.TTL + rules.MaxReconnectDelay + time.Second
	w.within(grace, oracle.Lease, c.unmarked)
	if c.ExpireAfter > 0 {
		w.within(c.ExpireAfter+grace, oracle.Lease, c.remains)
	}
}

func (c *cluster) unmarked() (complaints []string) {
	if r := oracle.RecordOf(c.world.consul.State(), c.id); r.Index != 0 && r.StaleSince.IsZero() {
		return []string{c.id + " is not stale"}
	}
	for _, i := range c.instances() {
		for _, check := range i.checks {
			if check.Status == "passing" && c.OnStale != rollcallv1.StaleAction_STALE_ACTION_KEEP {
				complaints = append(complaints, i.ID+" still passes")
			}
		}
	}
	return complaints
}

func (c *cluster) remains() (complaints []string) {
	if oracle.RecordOf(c.world.consul.State(), c.id).Index != 0 {
		complaints = append(complaints, c.id+" still has a record")
	}
	for _, i := range c.instances() {
		complaints = append(complaints, i.ID+" is still there")
	}
	return complaints
}
