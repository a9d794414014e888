package e2e

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// dial connects to a writer, in plaintext unless an option says otherwise.
func (w *world) dial(address string, options ...grpc.DialOption) *grpc.ClientConn {
	w.t.Helper()
	options = append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, options...)
	conn, err := grpc.NewClient(address, options...)
	check(w.t, err)
	w.t.Cleanup(func() { conn.Close() })
	return conn
}

// stream is a Sync stream that the test drives by hand. It sends no heartbeats.
type stream struct {
	rollcallv1.SyncService_SyncClient
	t *testing.T
	// cancel breaks the stream off.
	cancel   context.CancelFunc
	sequence uint64
	// rejections are those received so far.
	rejections []*rollcallv1.Rejection
}

// hello builds a Hello with the present as its term.
func hello(clusterID string) *rollcallv1.Hello {
	return &rollcallv1.Hello{ProtocolVersion: 1, ClusterId: clusterID, ClusterUid: "uid-" + clusterID, Term: timestamppb.Now()}
}

// service builds the update that defines default/NAME with the tag k8s and a
// ready endpoint at port 8080 of each address.
func service(name string, addresses ...string) *rollcallv1.ServiceUpdate {
	update := &rollcallv1.ServiceUpdate{
		Service: "default/" + name,
		State:   &rollcallv1.ServiceUpdate_Definition{Definition: &rollcallv1.Definition{ConsulName: name, Tags: []string{"k8s"}}},
	}
	for _, address := range addresses {
		update.Endpoints = append(update.Endpoints, &rollcallv1.Endpoint{Address: address, Port: 8080, Ready: true})
	}
	return update
}

// open starts a stream and sends a Hello. Use it where the Hello is to be refused.
func (w *world) open(conn *grpc.ClientConn, hello *rollcallv1.Hello) *stream {
	w.t.Helper()
	ctx, cancel := context.WithCancel(w.t.Context())
	w.t.Cleanup(cancel)
	client, err := rollcallv1.NewSyncServiceClient(conn).Sync(ctx)
	check(w.t, err)
	s := &stream{SyncService_SyncClient: client, t: w.t, cancel: cancel}
	s.send(&rollcallv1.SyncRequest{Message: &rollcallv1.SyncRequest_Hello{Hello: hello}})
	return s
}

// connect returns a welcomed stream. Like a watcher, it tries again while the
// writer has yet to reach Consul.
func (w *world) connect(address string, hello *rollcallv1.Hello, options ...grpc.DialOption) (s *stream) {
	w.t.Helper()
	conn := w.dial(address, options...)
	eventually(w.t, func() error {
		s = w.open(conn, hello)
		err := s.receiveUntil(func(r *rollcallv1.SyncResponse) bool { return r.GetWelcome() != nil })
		if status.Code(err) != codes.Unavailable {
			check(w.t, err)
		}
		return err
	})
	return s
}

// send drops an error, because the next receive gives its cause.
func (s *stream) send(request *rollcallv1.SyncRequest) { _ = s.Send(request) }

// beginSnapshot sends all of a snapshot but its end, and returns that.
func (s *stream) beginSnapshot(services ...*rollcallv1.ServiceUpdate) *rollcallv1.SyncRequest {
	s.sequence++
	s.send(&rollcallv1.SyncRequest{Message: &rollcallv1.SyncRequest_SnapshotBegin{SnapshotBegin: &rollcallv1.SnapshotBegin{Sequence: s.sequence}}})
	end := &rollcallv1.SnapshotEnd{ServiceCount: uint32(len(services))}
	for _, update := range services {
		end.EndpointCount += uint32(len(update.GetEndpoints()))
		chunk := &rollcallv1.SnapshotChunk{Services: []*rollcallv1.ServiceUpdate{update}}
		s.send(&rollcallv1.SyncRequest{Message: &rollcallv1.SyncRequest_SnapshotChunk{SnapshotChunk: chunk}})
	}
	return &rollcallv1.SyncRequest{Message: &rollcallv1.SyncRequest_SnapshotEnd{SnapshotEnd: end}}
}

func (s *stream) snapshot(services ...*rollcallv1.ServiceUpdate) *stream {
	s.send(s.beginSnapshot(services...))
	return s
}

func (s *stream) delta(services ...*rollcallv1.ServiceUpdate) *stream {
	s.sequence++
	s.send(&rollcallv1.SyncRequest{Message: &rollcallv1.SyncRequest_Delta{Delta: &rollcallv1.Delta{Sequence: s.sequence, Services: services}}})
	return s
}

// awaitAck waits for the ack of the last snapshot or delta.
func (s *stream) awaitAck() *stream {
	s.t.Helper()
	check(s.t, s.receiveUntil(func(r *rollcallv1.SyncResponse) bool { return r.GetAck().GetSequence() >= s.sequence }))
	return s
}

// awaitEnd waits for the writer to end the stream. A clean end has code Unknown and text "EOF".
func (s *stream) awaitEnd() *status.Status {
	return status.Convert(s.receiveUntil(func(*rollcallv1.SyncResponse) bool { return false }))
}

// receiveUntil breaks the stream off if it runs out of patience.
func (s *stream) receiveUntil(wanted func(*rollcallv1.SyncResponse) bool) error {
	defer time.AfterFunc(patience, s.cancel).Stop()
	for {
		response, err := s.Recv()
		if err != nil {
			return err
		}
		if rejection := response.GetRejection(); rejection != nil {
			s.rejections = append(s.rejections, rejection)
		}
		if wanted(response) {
			return nil
		}
	}
}
