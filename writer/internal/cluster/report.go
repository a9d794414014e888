package cluster

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/metrics"
)

// Report is what a loop has to tell its watcher and inspection. It is state and
// not a queue, so the loop never waits for a slow reader.
type Report struct {
	log     *slog.Logger
	metrics *metrics.Set

	mu       sync.Mutex
	changed  chan struct{} // closed and replaced when there is something to send
	status   Status
	standing Standing
	problems map[string][]desired.Problem

	unsent    map[string][]desired.Problem
	sentAck   uint64
	requested string // why a snapshot is wanted, until that has been sent
}

// Status is what a cluster has in Consul, as its loop knows it.
type Status struct {
	// Loaded is false, and the rest empty, until the first snapshot has been written.
	Loaded bool
	Summary
	// Held lists the Services whose removal is held, in no order.
	Held          []string
	HeldInstances int
}

// Standing is how far a loop has come.
type Standing struct {
	Acked uint64
	// Waiting is since when the oldest drained change has had no ack.
	Waiting time.Time
	Trouble string
	// Rejected counts the Services that have problems.
	Rejected int
}

func newReport(log *slog.Logger, set *metrics.Set) *Report {
	return &Report{
		log: log, metrics: set, changed: make(chan struct{}),
		problems: map[string][]desired.Problem{}, unsent: map[string][]desired.Problem{},
	}
}

// Status returns the latest figures. The caller must not change their slices.
func (r *Report) Status() (Status, Standing) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.standing.Rejected = len(r.problems)
	return r.status, r.standing
}

// Rejections returns the problems in force, ordered by Service.
func (r *Report) Rejections() []*rollcallv1.Rejection {
	r.mu.Lock()
	defer r.mu.Unlock()
	return rejections(r.problems)
}

func rejections(problems map[string][]desired.Problem) []*rollcallv1.Rejection {
	var all []*rollcallv1.Rejection
	for _, service := range slices.Sorted(maps.Keys(problems)) {
		for _, problem := range problems[service] {
			all = append(all, &rollcallv1.Rejection{Service: service, Reason: problem.Reason, Message: problem.Message})
		}
	}
	return all
}

// Outgoing returns the messages that the watcher has yet to get, in order, and a
// channel that is closed when there are more.
func (r *Report) Outgoing() ([]*rollcallv1.SyncResponse, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var out []*rollcallv1.SyncResponse
	for _, rejection := range rejections(r.unsent) {
		out = append(out, &rollcallv1.SyncResponse{Message: &rollcallv1.SyncResponse_Rejection{Rejection: rejection}})
	}
	if acked := r.standing.Acked; acked > r.sentAck {
		out = append(out, &rollcallv1.SyncResponse{Message: &rollcallv1.SyncResponse_Ack{Ack: &rollcallv1.Ack{Sequence: acked}}})
	}
	if r.requested != "" {
		request := &rollcallv1.SnapshotRequest{Reason: r.requested}
		out = append(out, &rollcallv1.SyncResponse{Message: &rollcallv1.SyncResponse_SnapshotRequest{SnapshotRequest: request}})
	}
	clear(r.unsent)
	r.sentAck, r.requested = r.standing.Acked, ""
	return out, r.changed
}

// RequestSnapshot asks the watcher for a snapshot.
func (r *Report) RequestSnapshot(reason string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requested = reason
	r.notify()
}

// AwaitAck returns once a sequence number has been acked.
func (r *Report) AwaitAck(ctx context.Context, sequence uint64) error {
	for {
		r.mu.Lock()
		acked, changed := r.standing.Acked, r.changed
		r.mu.Unlock()
		if acked >= sequence {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (r *Report) notify() {
	close(r.changed)
	r.changed = make(chan struct{})
}

func (r *Report) setProblems(service string, problems []desired.Problem) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var unsent []desired.Problem
	for _, problem := range problems {
		isNew := !slices.Contains(r.problems[service], problem)
		if isNew {
			r.metrics.Rejected(problem.Reason)
			r.log.Warn("a Service is not fully synced", "service", service, "cause", problem.Message)
		}
		if isNew && !problem.FromWatcher || slices.Contains(r.unsent[service], problem) {
			unsent = append(unsent, problem)
		}
	}
	if r.problems[service] = problems; len(problems) == 0 {
		delete(r.problems, service)
	}
	if delete(r.unsent, service); len(unsent) > 0 {
		r.unsent[service] = unsent
		r.notify()
	}
}

func (r *Report) ack(sequence uint64, waiting time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.standing.Waiting = waiting; sequence > r.standing.Acked {
		r.standing.Acked = sequence
		r.notify()
	}
}

func (r *Report) setWaiting(since time.Time) { r.ack(0, since) }

func (r *Report) setStatus(status Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status = status
}

// setTrouble logs when trouble starts and when it ends, not each time between.
func (r *Report) setTrouble(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch troubled := r.standing.Trouble != ""; {
	case err != nil:
		if r.standing.Trouble = err.Error(); !troubled {
			r.log.Warn("cannot sync to Consul; retrying", "error", err)
		}
	case troubled:
		r.standing.Trouble = ""
		r.log.Info("syncing to Consul again")
	}
}
