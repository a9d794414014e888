package server_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/testbed/certstest"
	"github.com/rollcall/rollcall/internal/trust"
	"github.com/rollcall/rollcall/writer/policy"
	"github.com/rollcall/rollcall/writer/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// scriptedWriter does what a Hello's cluster ID says, and otherwise holds the
// stream open as a writer does.
type scriptedWriter struct {
	rollcallv1.UnimplementedSyncServiceServer
	cutOff atomic.Bool
}

func (w *scriptedWriter) Register(r grpc.ServiceRegistrar) {
	rollcallv1.RegisterSyncServiceServer(r, w)
}

func (w *scriptedWriter) Run(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

func (w *scriptedWriter) Ready() error {
	if w.cutOff.Load() {
		return errors.New("no Consul")
	}
	return nil
}

func (w *scriptedWriter) Sync(stream rollcallv1.SyncService_SyncServer) error {
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	switch request.GetHello().GetClusterId() {
	case "panic":
		panic("scripted")
	case "refuse":
		return status.Error(codes.AlreadyExists, "scripted refusal")
	}
	if err := stream.Send(&rollcallv1.SyncResponse{}); err != nil {
		return err
	}
	<-stream.Context().Done()
	return context.Cause(stream.Context())
}

type running struct {
	t       *testing.T
	writer  scriptedWriter
	address string
	memory  *grpc.ClientConn
	logFile string
	stop    func()
}

func start(t *testing.T, files trust.Files, rules *policy.File) *running {
	r := &running{t: t, logFile: filepath.Join(t.TempDir(), "log")}
	file := must(os.Create(r.logFile))
	log := slog.New(slog.NewTextHandler(file, nil))
	tcp := must(server.Listen(t.Context(), "127.0.0.1:0", must(trust.NewServer(log, trust.ServerOptions{Files: files}))))
	memory, dialer := server.InMemory()
	r.address, r.memory = tcp.Address(""), r.dial("passthrough:///memory", insecure.NewCredentials(), grpc.WithContextDialer(dialer))

	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		ended <- server.Run(ctx, server.Config{Writer: &r.writer, Listeners: []*server.Listener{tcp, memory}, Policy: rules, Logger: log})
	}()
	r.stop = sync.OnceFunc(func() {
		cancel()
		if err := errors.Join(<-ended, file.Close()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(r.stop)
	return r
}

func (r *running) dial(target string, creds credentials.TransportCredentials, options ...grpc.DialOption) *grpc.ClientConn {
	conn := must(grpc.NewClient(target, append(options, grpc.WithTransportCredentials(creds))...))
	r.t.Cleanup(func() { conn.Close() })
	return conn
}

func (r *running) dialWith(files trust.Files) *grpc.ClientConn {
	return r.dial(r.address, must(must(trust.NewClient(slog.New(slog.DiscardHandler), trust.ClientOptions{Files: files})).Credentials()))
}

func (r *running) logged(text string) int {
	return strings.Count(string(must(os.ReadFile(r.logFile))), text)
}

// hello returns a stream that has had its first answer.
func (r *running) hello(conn *grpc.ClientConn, clusterID string) (rollcallv1.SyncService_SyncClient, error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), 30*time.Second)
	r.t.Cleanup(cancel)
	stream, err := rollcallv1.NewSyncServiceClient(conn).Sync(ctx)
	if err != nil {
		return nil, err
	}
	_ = stream.Send(&rollcallv1.SyncRequest{Message: &rollcallv1.SyncRequest_Hello{Hello: &rollcallv1.Hello{ClusterId: clusterID}}})
	_, err = stream.Recv()
	return stream, err
}

func expectCode(t *testing.T, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func endOf(stream rollcallv1.SyncService_SyncClient) error {
	_, err := stream.Recv()
	return err
}

func expectOpen(t *testing.T, stream rollcallv1.SyncService_SyncClient) {
	t.Helper()
	ended := make(chan error, 1)
	go func() { ended <- endOf(stream) }()
	select {
	case err := <-ended:
		t.Fatalf("the stream ended: %v", err)
	case <-time.After(300 * time.Millisecond):
	}
}

func TestFailuresAreContainedAndLoggedOnce(t *testing.T) {
	t.Parallel()
	r := start(t, trust.Files{}, nil)
	for range 3 {
		for id, want := range map[string]codes.Code{
			"refuse": codes.AlreadyExists, "fine": codes.OK, strings.Repeat("x", rules.MaxMessageBytes): codes.ResourceExhausted,
		} {
			_, err := r.hello(r.memory, id)
			expectCode(t, err, want)
		}
	}
	_, err := r.hello(r.memory, "panic")
	expectCode(t, err, codes.Internal)
	if refusals, stacks := r.logged("scripted refusal"), r.logged("scriptedWriter).Sync"); refusals != 1 || stacks != 1 {
		t.Errorf("logged %d refusals and %d stacks, want one of each", refusals, stacks)
	}
}

func TestHealthFollowsTheWriter(t *testing.T) {
	t.Parallel()
	r := start(t, trust.Files{}, nil)
	health := grpc_health_v1.NewHealthClient(r.memory)
	watch := must(health.Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: "rollcall.v1.SyncService"}))
	for _, want := range []string{"SERVING", "NOT_SERVING", "SERVING"} {
		r.writer.cutOff.Store(want != "SERVING")
		watched, checked := must(watch.Recv()).GetStatus(), must(health.Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})).GetStatus()
		if watched.String() != want || checked.String() != want {
			t.Fatalf("watched %v and checked %v, want %s", watched, checked, want)
		}
	}
	if lines := r.logged("\n"); lines != 0 {
		t.Errorf("logged %d lines", lines)
	}
}

func TestStreamEndsWithItsCertificateAndTheNextUsesTheRenewedOne(t *testing.T) {
	t.Parallel()
	ca := certstest.New(t)
	r := start(t, ca.Writer("127.0.0.1"), nil)
	ca.ValidFor = 4 * time.Second
	conn := r.dialWith(ca.Caller(trust.Cluster, "a"))
	stream := must(r.hello(conn, "a"))
	ca.ValidFor = time.Hour
	ca.Caller(trust.Cluster, "a")
	expectCode(t, endOf(stream), codes.Unauthenticated)

	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		if _, err := r.hello(conn, "a"); err == nil {
			break
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func TestStreamEndsWhenItsAuthorityLeavesTheBundle(t *testing.T) {
	t.Parallel()
	staying, leaving := certstest.New(t), certstest.New(t)
	files, guest := staying.Writer("127.0.0.1"), leaving.Caller(trust.Cluster, "b")
	files.CA, guest.CA = filepath.Join(t.TempDir(), "bundle"), staying.Files.CA
	certstest.Concatenate(t, files.CA, staying.Files.CA, leaving.Files.CA)
	r := start(t, files, nil)
	kept, ended := must(r.hello(r.dialWith(staying.Caller(trust.Cluster, "a")), "a")), must(r.hello(r.dialWith(guest), "b"))

	certstest.Concatenate(t, files.CA, staying.Files.CA)
	expectCode(t, endOf(ended), codes.Unauthenticated)
	expectOpen(t, kept)
}

func TestPolicyEditEndsOnlyTheStreamsThatItConcerns(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "policy.yaml")
	write := func(text string) { expectCode(t, os.WriteFile(path, []byte(text), 0o600), codes.OK) }
	write("clusters: [{match: a, maxInstances: 5}, {match: b}, {match: c}]")
	r := start(t, trust.Files{}, must(policy.Open(slog.New(slog.DiscardHandler), path)))
	a, b, c := must(r.hello(r.memory, "a")), must(r.hello(r.memory, "b")), must(r.hello(r.memory, "c"))

	write("clusters: [{match: b, maxInstances: 1}, {match: a, maxInstances: 5}]")
	expectCode(t, endOf(b), codes.Unavailable)
	expectCode(t, endOf(c), codes.Unavailable)
	expectOpen(t, a)
}

func TestStopWaitsForNoCaller(t *testing.T) {
	t.Parallel()
	r := start(t, certstest.New(t).Writer("127.0.0.1"), nil)
	silent := must(new(net.Dialer).DialContext(t.Context(), "tcp", r.address))
	defer silent.Close()
	stream := must(rollcallv1.NewSyncServiceClient(r.memory).Sync(t.Context()))
	must(r.hello(r.memory, "a"))

	began := time.Now()
	r.stop()
	if took := time.Since(began); took > 9*time.Second {
		t.Errorf("stopping took %v, as if it had waited for the handshake to time out", took)
	}
	expectCode(t, endOf(stream), codes.Unavailable)
}

func TestAdvertisedAddress(t *testing.T) {
	t.Parallel()
	listener := must(server.Listen(t.Context(), "127.0.0.1:0", must(trust.NewServer(slog.Default(), trust.ServerOptions{}))))
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	for given, want := range map[string]string{
		"": "127.0.0.1:" + port, ":1": "127.0.0.1:1", " w:1 ": "w:1", "w": "w:" + port, "2001:db8::1": "[2001:db8::1]:" + port,
	} {
		if got := listener.Address(given); got != want {
			t.Errorf("Address(%q) = %s, want %s", given, got, want)
		}
	}
}
