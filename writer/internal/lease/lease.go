// Package lease decides whether a cluster is live, stale or expired.
package lease

import (
	"time"

	"github.com/rollcall/rollcall/internal/rules"
)

// Action is what happens to a stale cluster's passing checks.
type Action string

// The actions, as records store them.
const (
	Keep     Action = "keep"
	Warning  Action = "warning"
	Critical Action = "critical"
)

// Policy is what a cluster asked for in its hello.
type Policy struct {
	TTL     time.Duration `json:"ttl_ns"`
	OnStale Action        `json:"on_stale"`
	// ExpireAfter counts from becoming stale; 0 is never.
	ExpireAfter time.Duration `json:"expire_after_ns"`
}

// State is where a lease stands.
type State int

// The states, in the order in which a silent cluster passes through them.
const (
	Live State = iota
	Stale
	Expired
)

// History is what a writer knows of a lease.
type History struct {
	Renewed time.Time
	// StaleSince is zero unless the cluster has been declared stale.
	StaleSince time.Time
	// Watched is since when the writer would have noticed a renewal: it has been
	// running and in contact with Consul without a break.
	Watched time.Time
}

// Decide returns a lease's state, and when that changes unless there is news.
// The time is zero if it never does, or if the caller has yet to set StaleSince.
//
// A writer cannot tell a dead watcher from one that could not reach it. So no
// lease moves on before the watcher has had a TTL and time to reconnect.
func Decide(policy Policy, history History, now time.Time) (State, time.Time) {
	lapse := history.Renewed.Add(policy.TTL)
	grace := history.Watched.Add(policy.TTL + rules.MaxReconnectDelay)
	switch {
	case now.Before(lapse):
		return Live, lapse
	case history.StaleSince.IsZero() && now.Before(grace):
		return Live, grace
	case history.StaleSince.IsZero() || policy.ExpireAfter == 0:
		return Stale, time.Time{}
	}
	expiry := history.StaleSince.Add(policy.ExpireAfter)
	if expiry.Before(grace) {
		expiry = grace
	}
	if now.Before(expiry) {
		return Stale, expiry
	}
	return Expired, time.Time{}
}
