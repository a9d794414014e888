package rpc

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/trust"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/contain"
	"github.com/rollcall/rollcall/writer/internal/fleet"
	"github.com/rollcall/rollcall/writer/internal/inspect"
)

// errClosed ends a stream whose watcher has closed its side and has had its ack.
var errClosed = errors.New("the watcher closed the stream")

type syncService struct {
	rollcallv1.UnimplementedSyncServiceServer
	*Handlers
}

// Sync runs three goroutines, none of which waits for another: one receives into
// the inbox, one owns the cluster and writes to Consul, and this one sends.
func (h syncService) Sync(call rollcallv1.SyncService_SyncServer) error {
	return h.serve(call.Context(), func(ctx context.Context) error {
		hello, limits, err := admit(ctx, h.Handlers, trust.Sync, call.Recv)
		if err != nil {
			return err
		}
		welcomed := make(chan *cluster.Report)
		done := h.calls.work(func() error {
			return h.fleet.Attend(ctx, hello, limits, func(s *fleet.Stream) { startReceiving(s, call, hello.GetLease().GetTtl().AsDuration(), welcomed) })
		})
		welcome := &rollcallv1.Welcome{Writer: h.fleet.Address, NodeName: cluster.LayoutOf(hello).First, MaxInstances: inspect.Count(limits.MaxInstances)}
		if err := send(call, hello.GetHeartbeatInterval().AsDuration(), welcome, welcomed, done); !errors.Is(err, errClosed) {
			return err
		}
		return nil
	})
}

// startReceiving hands a stream's report to the sender, and then starts the goroutine that receives.
func startReceiving(s *fleet.Stream, call rollcallv1.SyncService_SyncServer, ttl time.Duration, welcomed chan<- *cluster.Report) {
	silence := time.AfterFunc(ttl, func() {
		s.End(status.Errorf(codes.DeadlineExceeded, "nothing came from the watcher for %v, the lease's TTL", ttl))
	})
	context.AfterFunc(s.Context, func() { silence.Stop() })
	select {
	case welcomed <- s.Report:
		go func() { s.End(contain.Run(func() error { return receive(s, call, func() { silence.Reset(ttl) }) })) }()
	case <-s.Context.Done():
	}
}

// receive fills the inbox, and returns why the stream must end.
func receive(s *fleet.Stream, call rollcallv1.SyncService_SyncServer, heard func()) error {
	for s.Context.Err() == nil {
		request, err := call.Recv()
		if errors.Is(err, io.EOF) {
			return finish(s)
		} else if err != nil {
			return err
		}
		heard()
		if heartbeat := request.GetHeartbeat(); heartbeat == nil {
			if err := s.Inbox.Receive(request); err != nil {
				return err
			}
		} else if heartbeat.GetRenew() {
			s.Events.Renew()
		}
	}
	return context.Cause(s.Context)
}

// finish waits until all that has been received is acked.
func finish(s *fleet.Stream) error {
	received, _ := s.Inbox.Received()
	if err := s.Report.AwaitAck(s.Context, received); err != nil {
		return err
	}
	return cmp.Or(s.Inbox.Unfinished(), errClosed)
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
		heartbeat.Trouble = report.Status().Trouble
	}
	return &rollcallv1.SyncResponse{Message: &rollcallv1.SyncResponse_Heartbeat{Heartbeat: heartbeat}}
}
