package transcript

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/backoff"
)

const (
	// heartbeatInterval is short, so that a lease runs from about the command that stops the renewals.
	heartbeatInterval = 100 * time.Millisecond
	rejectionPrefix   = "<- rejection"
)

// stream is a watcher's side of one Sync call.
type stream struct {
	watcher string
	output  *output
	cancel  context.CancelFunc
	renews  atomic.Bool

	// These belong to the goroutine that runs the commands.
	sequence uint64
	defined  map[string]bool

	sending sync.Mutex
	closed  bool
	call    rollcallv1.SyncService_SyncClient
}

func (s *stream) send(request *rollcallv1.SyncRequest) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	if s.closed {
		return errors.New("the stream is closed")
	}
	return s.call.Send(request)
}

func (s *stream) closeSend() error {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.closed = true
	return s.call.CloseSend()
}

func (s *stream) sendHeartbeats(ctx context.Context) {
	for backoff.Sleep(ctx, heartbeatInterval) {
		heartbeat := &rollcallv1.WatcherHeartbeat{Renew: s.renews.Load()}
		if err := s.send(&rollcallv1.SyncRequest{Message: &rollcallv1.SyncRequest_Heartbeat{Heartbeat: heartbeat}}); err != nil {
			return // receive reports why
		}
	}
}

// receive shows the writer's messages, but a heartbeat only when trouble begins or ends.
func (s *stream) receive(ctx context.Context) {
	defer s.cancel()
	troubled := false
	for {
		response, err := s.call.Recv()
		if ctx.Err() != nil {
			return // The watcher itself has ended the stream.
		}
		if err != nil {
			s.show("<- end " + statusText(err))
			return
		}
		heartbeat := response.GetHeartbeat()
		if heartbeat == nil {
			s.show(responseText(response))
		} else if troubled != (heartbeat.GetTrouble() != "") {
			troubled = !troubled
			s.show(fmt.Sprintf("<- heartbeat trouble=%t", troubled))
		}
	}
}

func (s *stream) show(text string) { s.output.add(answered, s.watcher, s.watcher+" "+text) }

func responseText(response *rollcallv1.SyncResponse) string {
	switch message := response.GetMessage().(type) {
	case *rollcallv1.SyncResponse_Welcome:
		return fmt.Sprintf("<- welcome writer=%s node=%s", message.Welcome.GetWriter(), message.Welcome.GetNodeName())
	case *rollcallv1.SyncResponse_Ack:
		return fmt.Sprintf("<- ack %d", message.Ack.GetSequence())
	case *rollcallv1.SyncResponse_Rejection:
		return rejectionPrefix + " " + rejectionText(message.Rejection)
	case *rollcallv1.SyncResponse_SnapshotRequest:
		return "<- snapshot request"
	default:
		return fmt.Sprintf("<- %T", message)
	}
}

func rejectionText(rejection *rollcallv1.Rejection) string {
	return fmt.Sprintf("%s reason=%s", serviceText(rejection.GetService()), enumText(rejection.GetReason(), "REJECTION_REASON_"))
}

// statusText leaves out the message, which is for people and may be reworded.
func statusText(err error) string {
	if errors.Is(err, io.EOF) {
		return codes.OK.String()
	}
	text := status.Code(err).String()
	for _, detail := range status.Convert(err).Details() {
		if redirect, ok := detail.(*rollcallv1.Redirect); ok {
			text += " redirect=" + redirect.GetWriter()
		}
	}
	return text
}
