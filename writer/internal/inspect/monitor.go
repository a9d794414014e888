package inspect

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/internal/trust"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/contain"
	"github.com/rollcall/rollcall/writer/internal/fleet"
	"github.com/rollcall/rollcall/writer/internal/record"
)

const monitorEvery = time.Second

// unlogged lists the reasons that the monitor does not log, because they are logged where they arise. The
// same goes for the conditions of single Services.
var unlogged = []string{"Disconnected", "CannotCommit", "ClockSkew", "Rejections", "Imports"}

// Monitor turns the clusters' conditions into log lines and gauges. It is a prometheus.Collector.
type Monitor struct {
	Fleet    *fleet.Fleet
	Refusals *Refusals

	// scraped is set by each scrape. Without any, nothing is read for the gauges.
	scraped atomic.Bool
	// counted has a countedAt for each stale or drained cluster that has no stream.
	counted sync.Map
}

// countedAt is what a cluster had in Consul when its record had an index.
type countedAt struct {
	*cluster.Summary
	index uint64
	// stream is the cluster's last one at that time. A later stream makes the count void.
	stream string
}

// Run works until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	var counting sync.WaitGroup
	defer counting.Wait()
	counting.Go(func() {
		for backoff.Sleep(ctx, monitorEvery) {
			if m.scraped.Swap(false) {
				contain.Reporting(m.Fleet.Env.Log, func() { m.count(ctx) })
			}
		}
	})
	var told map[string]logged
	for backoff.Sleep(ctx, monitorEvery) {
		contain.Reporting(m.Fleet.Env.Log, func() { told = m.log(told) })
	}
}

// describe gives what this writer knows of a cluster without asking anyone.
func (m *Monitor) describe(entry record.Entry) account {
	described := describe(m.Fleet, entry, false, func() *cluster.Summary {
		if counted, ok := m.counted.Load(entry.Cluster); ok && !entry.Connected() && counted.(countedAt).stream == entry.Stream {
			return counted.(countedAt).Summary
		}
		return nil
	})
	described.addCopies(inForce(m.Refusals.VisibleTo(trust.Caller{Role: trust.Admin}, entry.Cluster), []*rollcallv1.Cluster{described.Cluster}))
	return described
}

// logged has the cures that have been logged for one cluster, by reason.
type logged map[string][]string

// log logs each condition when it begins, gets another cure, or ends. It skips clusters whose stream
// another writer has.
func (m *Monitor) log(before map[string]logged) map[string]logged {
	f, after := m.Fleet, map[string]logged{}
	for _, entry := range f.Listing() {
		if f.Elsewhere(entry) || !f.Serves(entry.Cluster) {
			continue
		}
		described := m.describe(entry)
		was, now := before[entry.Cluster], logged{}
		for _, c := range described.GetConditions() {
			if c.GetSubject() != "" || slices.Contains(unlogged, c.GetReason()) {
				continue
			}
			if !slices.Contains(was[c.GetReason()], c.GetCure()) {
				f.Env.Log.Warn("a cluster needs attention", "cluster", entry.Cluster, "reason", c.GetReason(), "cause", c.GetMessage(), "cure", c.GetCure())
			}
			now[c.GetReason()] = append(now[c.GetReason()], c.GetCure())
		}
		for reason, cures := range was {
			switch {
			case now[reason] != nil:
			case described.status.Summary == nil: // Between two streams, too little is known to say that the condition has ended.
				now[reason] = cures
			default:
				f.Env.Log.Info("a condition has ended", "cluster", entry.Cluster, "reason", reason)
			}
		}
		if len(now) > 0 {
			after[entry.Cluster] = now
		}
	}
	return after
}

// count reads the clusters that have no stream and are stale or drained. Only a job changes their checks,
// and each job changes the record, so one read per version of the record is enough.
func (m *Monitor) count(ctx context.Context) {
	f, wanted := m.Fleet, map[string]bool{}
	for _, entry := range f.Listing() {
		if entry.Err != nil || entry.Connected() || !entry.Stale() && !entry.MarksChecks() || !f.Serves(entry.Cluster) {
			continue
		}
		wanted[entry.Cluster] = true
		if known, ok := m.counted.Load(entry.Cluster); entry.Session != "" || ok && known.(countedAt).index == entry.Index {
			continue
		}
		if summary, err := cluster.Summarize(ctx, f.Env, entry); err == nil { // The reader counts its failures.
			m.counted.Store(entry.Cluster, countedAt{summary, entry.Index, entry.Stream})
		}
	}
	for id := range m.counted.Range {
		if !wanted[id.(string)] {
			m.counted.Delete(id)
		}
	}
}
