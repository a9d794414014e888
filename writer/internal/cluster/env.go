// Package cluster carries out plans for one cluster at a time. A Loop does so
// for a live stream, and a Job for a cluster without one. Both write only
// through a record.Fence.
package cluster

import (
	"context"
	"errors"
	"log/slog"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/metrics"
	"github.com/rollcall/rollcall/writer/internal/plan"
)

// Env is what a writer's clusters share.
type Env struct {
	Consul   *consul.Client
	Log      *slog.Logger
	Metrics  *metrics.Set
	ReapHold time.Duration
	// Watched gives lease.History.Watched.
	Watched func() time.Time
	// Committed hears of every committed batch. It must not block.
	Committed func(cluster string, changes []plan.Change)
}

// Progress hears of long work: of the changes just committed, and of how many
// are left. It must not block.
type Progress func(changes []plan.Change, left int)

const (
	byDelta    = rollcallv1.ChangeReason_CHANGE_REASON_DELTA
	bySnapshot = rollcallv1.ChangeReason_CHANGE_REASON_SNAPSHOT
	byRepair   = rollcallv1.ChangeReason_CHANGE_REASON_REPAIR
	byLease    = rollcallv1.ChangeReason_CHANGE_REASON_LEASE
	byReap     = rollcallv1.ChangeReason_CHANGE_REASON_REAP
	byRetry    = rollcallv1.ChangeReason_CHANGE_REASON_RETRY
)

func because(reason rollcallv1.ChangeReason, changes []plan.Change) []plan.Change {
	for i := range changes {
		changes[i].Reason = reason
	}
	return changes
}

// Count adds a request's error, if it has one, to the metrics.
func (e *Env) Count(err error) {
	_, rolledBack := errors.AsType[consul.Rollback](err)
	kind := metrics.Unavailable
	switch {
	case err == nil || errors.Is(err, context.Canceled):
		return
	case errors.Is(err, consul.ErrDenied):
		kind = metrics.Denied
	case errors.Is(err, consul.ErrConflict):
		kind = metrics.Conflict
	case rolledBack || errors.Is(err, consul.ErrUnacceptable):
		kind = metrics.Refused
	}
	e.Metrics.Errors.WithLabelValues(kind).Inc()
}
