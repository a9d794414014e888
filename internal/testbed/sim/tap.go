package sim

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/sim/oracle"
	"github.com/rollcall/rollcall/writer"
)

// tappedWriter shows a writer's streams to the oracle, and lets faults act on
// single messages, as a proxy could.
type tappedWriter struct {
	*writer.Writer
	world   *world
	address string
	process *process
}

func (t tappedWriter) Register(server grpc.ServiceRegistrar) { t.Writer.Register(registrar{server, t}) }

type registrar struct {
	server grpc.ServiceRegistrar
	tappedWriter
}

func (r registrar) RegisterService(description *grpc.ServiceDesc, service any) {
	if sync, ok := service.(rollcallv1.SyncServiceServer); ok {
		service = tappedService{sync, r.tappedWriter}
	}
	r.server.RegisterService(description, service)
}

type tappedService struct {
	rollcallv1.SyncServiceServer
	tappedWriter
}

func (s tappedService) Sync(call rollcallv1.SyncService_SyncServer) error {
	t := &tap{SyncService_SyncServer: call, tappedWriter: s.tappedWriter, observer: s.world.oracle.Open(s.address)}
	t.ctx, t.closeCleanly = context.WithCancel(call.Context())
	defer t.closeCleanly()
	defer t.observer.Close()
	err := s.SyncServiceServer.Sync(t)
	if t.ctx.Err() == nil {
		return err
	}
	return nil
}

// tap is one stream at the writer's end.
type tap struct {
	rollcallv1.SyncService_SyncServer
	tappedWriter
	observer *oracle.Stream
	ctx      context.Context
	// closeCleanly shows the watcher an EOF, and halfClosed the writer.
	closeCleanly context.CancelFunc
	halfClosed   atomic.Bool
	cluster      *cluster // nil before the hello
}

// snapshotFault is a fault that hits a snapshot between its last chunk and its end, or
// between its beginning and its first chunk.
type snapshotFault func(*tap)

func (t *tap) Context() context.Context { return t.ctx }

func (t *tap) Recv() (*rollcallv1.SyncRequest, error) {
	request, err := t.SyncService_SyncServer.Recv()
	if err != nil {
		return nil, err
	}
	if hello := request.GetHello(); hello != nil {
		t.cluster = t.world.cluster(hello.GetClusterId())
		t.cluster.stream.Store(t)
	}
	if request.GetSnapshotChunk() != nil || request.GetSnapshotEnd() != nil {
		rng := t.world.randomFor(t.process.name, t.cluster.id, "snapshot")
		time.Sleep(rng.upTo(latency)) // or no snapshot would ever be seen incomplete
		if inject, s := t.cluster.snapshotFault.get(); s != nil && rng.oneIn(2) {
			inject(t)
		}
	}
	switch {
	case t.ctx.Err() != nil:
		return nil, t.ctx.Err()
	case t.halfClosed.Load():
		return nil, io.EOF
	case request.GetHeartbeat() == nil:
		t.world.note("%s receives for %s %v", t.process.name, t.cluster.id, request)
	}
	t.observer.Received(request)
	return request, nil
}

func (t *tap) Send(response *rollcallv1.SyncResponse) error {
	if response.GetHeartbeat() == nil {
		t.world.note("%s sends for %s %v", t.process.name, t.cluster.id, response)
	}
	t.observer.Sent(response)
	return t.SyncService_SyncServer.Send(response)
}

func closeCleanly(t *tap) { t.closeCleanly() }
func halfClose(t *tap)    { t.halfClosed.Store(true) }

func delayMessage(t *tap) {
	select {
	case <-t.world.periodOf(t.world.randomFor(t.process.name, t.cluster.id, "delay").upTo(2 * time.Second)):
	case <-t.ctx.Done():
	}
}
