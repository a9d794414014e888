package plan

import (
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// LeaseState is where a lease stands. A silent cluster passes through the states in order.
type LeaseState int

const (
	Live LeaseState = iota
	Stale
	Expired
)

// Lease returns the state of a cluster's lease, and when that changes unless there
// is news. The time is zero if it never does, or if the record has yet to say stale.
//
// A writer cannot tell a dead watcher from one that could not reach it. So no lease
// moves on before the watcher has had a TTL and time to reconnect since watched: the
// time from which the writer has been running and in contact with Consul without a break.
func Lease(rec record.Record, renewed, watched, now time.Time) (LeaseState, time.Time) {
	if rec.Refusal != "" {
		renewed = rec.Unsynced // A watcher whose snapshots are refused keeps nothing up to date.
	}
	lapse := renewed.Add(rec.Lease.TTL)
	grace := watched.Add(rec.Lease.TTL + rules.MaxReconnectDelay)
	expiry := slices.MaxFunc([]time.Time{rec.StaleSince.Add(rec.Lease.ExpireAfter), grace}, time.Time.Compare)
	switch {
	case now.Before(lapse):
		return Live, lapse
	case !rec.Stale() && now.Before(grace):
		return Live, grace
	case !rec.Stale() || rec.Lease.ExpireAfter == 0 || rec.Expired && rec.Drains.ByAdmin():
		return Stale, time.Time{}
	case now.Before(expiry):
		return Stale, expiry
	}
	return Expired, time.Time{}
}

// staleAction is empty unless the cluster is stale and its policy changes checks.
func staleAction(rec record.Record) record.StaleAction {
	if action := rec.Lease.OnStale; rec.Stale() && (action == record.Warning || action == record.Critical) {
		return action
	}
	return ""
}
