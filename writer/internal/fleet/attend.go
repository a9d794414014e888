package fleet

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// Stream is a Sync call that has taken its cluster.
type Stream struct {
	*cluster.Loop
	Cluster string
	Since   time.Time
	// Context ends with the stream, and End ends it.
	Context context.Context
	End     context.CancelCauseFunc

	holder string
	// takenAt is the Raft index of the hello, which orders the streams of one cluster.
	takenAt uint64
}

// Attend has a cluster from its hello to the end of its stream, and returns why
// that ended. It calls taken once it has the cluster, and before the loop starts.
func (f *Fleet) Attend(ctx context.Context, hello *rollcallv1.Hello, limits desired.Limits, taken func(*Stream)) error {
	holder, done := f.streams.newHolder()
	defer done()
	fence, err := f.takeForStream(ctx, hello, holder)
	if err != nil {
		return err
	}
	s := &Stream{Cluster: hello.GetClusterId(), Since: time.Now(), holder: holder, takenAt: fence.Index()}
	s.Loop = cluster.NewLoop(f.Env, fence, hello, limits)
	s.Context, s.End = context.WithCancelCause(ctx)
	defer s.End(nil)
	f.streams.add(s)
	defer f.streams.remove(s)
	f.Env.Log.Info("cluster connected", "cluster", s.Cluster, "watcher", hello.GetWatcher())

	taken(s)
	err = s.Run(s.Context)

	f.Env.Log.Info("cluster disconnected; its instances stay", "cluster", s.Cluster, "cause", status.Convert(err).Message())
	if err := f.unlock(ctx, fence, s.Events); err != nil && !errors.Is(err, record.ErrLost) {
		f.Env.Log.Debug("the record stays locked for now", "cluster", s.Cluster, "error", err)
	}
	return err
}

// unlock leaves a cluster unattended, for any writer to time the rest of its lease.
func (f *Fleet) unlock(ctx context.Context, fence *record.Fence, events *cluster.Events) error {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	unrenewed := min(time.Since(events.Renewed()), time.Since(f.session.watched()))
	return fence.Unlock(ctx, func(rec *record.Record) {
		rec.Unrenewed = max(unrenewed, 0)
		if events.Renewed().After(rec.StaleSince) { // The loop may have ended before it could record that.
			rec.StaleSince, rec.StaleMarked = time.Time{}, false
		}
	})
}

// StreamFor returns a cluster's stream, or says why this writer does not have it.
func (f *Fleet) StreamFor(ctx context.Context, clusterID string) (*Stream, error) {
	entry, err := f.Read(ctx, clusterID)
	switch s := f.StreamOf(entry); {
	case err != nil:
		return nil, err
	case entry.Index == 0:
		return nil, NoRecord(clusterID)
	case s != nil:
		return s, nil
	case f.Elsewhere(entry):
		return nil, Redirect{entry}
	case f.Connected(entry):
		return nil, refuse(ErrWrongState,
			"the stream of cluster %q is on another writer that also calls itself %q, or on this one before its restart; try again, and give each writer its own --advertise-address",
			clusterID, entry.Writer)
	}
	return nil, refuse(ErrWrongState, "no watcher of cluster %q is connected; start one or, if the cluster is gone, run rollcall purge", clusterID)
}
