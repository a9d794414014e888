package writer

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/trust"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// typingTime is how long the writer waits for a message outside a lease. It is
// generous because the message may be typed by hand.
const typingTime = time.Minute

// errClosed ends a stream whose watcher has closed its side and has had its ack.
var errClosed = errors.New("the watcher closed the stream")

type syncService struct {
	rollcallv1.UnimplementedSyncServiceServer
	w *Writer
}

// Sync runs three goroutines, none of which waits for another: one receives into
// the inbox, one owns the cluster and writes to Consul, and this one sends.
func (s syncService) Sync(call rollcallv1.SyncService_SyncServer) error {
	ctx, end, err := s.w.calls.begin(call.Context())
	if err != nil {
		return err
	}
	defer end()
	first, err := receiveInTime(ctx, call.Recv)
	if err != nil && !errors.Is(err, io.EOF) {
		return s.w.statusOf(ctx, err)
	}
	hello, limits, err := s.w.admit(ctx, trust.Sync, first.GetHello())
	if err != nil {
		return err
	}
	welcomed := make(chan *cluster.Report)
	done := s.w.calls.work(func() error { return s.w.attend(ctx, hello, limits, call.Recv, welcomed) })
	welcome := &rollcallv1.Welcome{
		Writer:       s.w.config.Address,
		NodeName:     cluster.LayoutOf(hello).First,
		MaxInstances: count(limits.MaxInstances),
	}
	if err = send(call, hello.GetHeartbeatInterval().AsDuration(), welcome, welcomed, done); errors.Is(err, errClosed) {
		return nil
	}
	return s.w.statusOf(ctx, err)
}

// receiveInTime leaves a goroutine behind until the call's handler has returned.
func receiveInTime[T any](ctx context.Context, receive func() (*T, error)) (*T, error) {
	var message *T
	done := make(chan error, 1)
	go func() {
		var err error
		message, err = receive()
		done <- err
	}()
	select {
	case err := <-done:
		return message, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-time.After(typingTime):
		return nil, status.Errorf(codes.DeadlineExceeded, "no message came for %v", typingTime)
	}
}

// attend has a cluster from its hello to the end of its stream, and returns why that ended.
func (w *Writer) attend(ctx context.Context, hello *rollcallv1.Hello, limits desired.Limits,
	receive func() (*rollcallv1.SyncRequest, error), welcomed chan<- *cluster.Report,
) error {
	holder, done := w.streams.newHolder()
	defer done()
	fence, err := w.greet(ctx, hello, holder)
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	s := &stream{
		cluster: hello.GetClusterId(), holder: holder, takenAt: fence.Index(), since: time.Now(),
		inbox: desired.NewInbox(limits), end: end, ended: ctx.Done(),
	}
	s.loop = cluster.NewLoop(w.env, fence, hello, s.inbox)
	w.streams.add(s)
	defer w.streams.remove(s)
	w.env.Log.Info("cluster connected", "cluster", s.cluster, "watcher", hello.GetWatcher())

	ttl := hello.GetLease().GetTtl().AsDuration()
	silence := time.AfterFunc(ttl, func() {
		end(status.Errorf(codes.DeadlineExceeded, "nothing came from the watcher for %v, the lease's TTL", ttl))
	})
	defer silence.Stop()
	select {
	case welcomed <- s.loop.Report():
		go func() { end(contain(func() error { return s.receive(ctx, receive, func() { silence.Reset(ttl) }) })) }()
	case <-ctx.Done():
	}
	err = s.loop.Run(ctx)

	w.env.Log.Info("cluster disconnected; its instances stay", "cluster", s.cluster, "cause", status.Convert(err).Message())
	parting, cancel := farewell(ctx)
	defer cancel()
	if err := s.loop.Unlock(parting); err != nil && !errors.Is(err, record.ErrLost) {
		w.env.Log.Debug("the record stays locked for now", "cluster", s.cluster, "error", err)
	}
	return err
}

// receive fills the inbox, and returns why the stream must end.
func (s *stream) receive(ctx context.Context, next func() (*rollcallv1.SyncRequest, error), heard func()) error {
	for ctx.Err() == nil {
		request, err := next()
		if errors.Is(err, io.EOF) {
			return s.finish(ctx)
		} else if err != nil {
			return err
		}
		heard()
		if heartbeat := request.GetHeartbeat(); heartbeat == nil {
			if err := s.inbox.Receive(request); err != nil {
				return err
			}
		} else if heartbeat.GetRenew() {
			s.loop.Renew()
		}
	}
	return context.Cause(ctx)
}

// finish waits until all that has been received is acked.
func (s *stream) finish(ctx context.Context) error {
	received, _ := s.inbox.Received()
	if err := s.loop.Report().AwaitAck(ctx, received); err != nil {
		return err
	}
	if err := s.inbox.Unfinished(); err != nil {
		return err
	}
	return errClosed
}

// send passes on what the cluster has to tell until its work is done.
func send(call rollcallv1.SyncService_SyncServer, heartbeatEvery time.Duration, welcome *rollcallv1.Welcome,
	welcomed <-chan *cluster.Report, done <-chan error,
) error {
	heartbeats := time.NewTicker(heartbeatEvery)
	defer heartbeats.Stop()
	var (
		report *cluster.Report
		news   <-chan struct{}
		ended  error
	)
	for ended == nil {
		var out []*rollcallv1.SyncResponse
		select {
		case report = <-welcomed:
			out = append(out, &rollcallv1.SyncResponse{Message: &rollcallv1.SyncResponse_Welcome{Welcome: welcome}})
		case <-heartbeats.C:
			out = append(out, heartbeatOf(report))
		case <-news:
		case ended = <-done:
		}
		if report != nil {
			var pending []*rollcallv1.SyncResponse
			pending, news = report.Outgoing()
			out = append(out, pending...)
		}
		for _, response := range out {
			if err := call.Send(response); err != nil {
				return err
			}
		}
	}
	return ended
}

func heartbeatOf(report *cluster.Report) *rollcallv1.SyncResponse {
	heartbeat := &rollcallv1.WriterHeartbeat{}
	if report != nil {
		_, standing := report.Status()
		heartbeat.Trouble = standing.Trouble
	}
	return &rollcallv1.SyncResponse{Message: &rollcallv1.SyncResponse_Heartbeat{Heartbeat: heartbeat}}
}
