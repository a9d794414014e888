package importer

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	simkube "github.com/rollcall/rollcall/internal/testbed/sim/kube"
	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
	"github.com/rollcall/rollcall/watcher/internal/externalname"
	"github.com/rollcall/rollcall/watcher/internal/mirror"
	"github.com/rollcall/rollcall/watcher/internal/notice"
	"github.com/rollcall/rollcall/watcher/internal/subscribe"
	"github.com/rollcall/rollcall/watcher/internal/translate"
)

// running is an importer between an API server and a writer, both in memory. The
// Service a/db imports the name "db". It needs a synctest bubble.
type running struct {
	rollcallv1.UnimplementedImportServiceServer
	*Importer
	api     *simkube.Server
	updates chan *rollcallv1.ImportResponse

	// down fails all reads, and deposed answers MayWrite.
	down, deposed atomic.Bool
	// carrier, if set, stands between the importer's writes and the API server.
	carrier atomic.Pointer[simkube.Carrier]

	mu   sync.Mutex
	sent []string
}

func run(t *testing.T) *running {
	r := &running{api: simkube.New("uid"), updates: make(chan *rollcallv1.ImportResponse)}
	service := kube.Service("db", kube.Annotation(translate.AnnotationImport, "db"))
	service.Namespace, service.UID = "a", "db"
	r.api.Services.Put(service)

	listener, server := bufconn.Listen(1<<20), grpc.NewServer()
	rollcallv1.RegisterImportServiceServer(server, r)
	log, client := slog.New(slog.NewTextHandler(t.Output(), nil)), simkube.WithWrites(r.api.Client(r.read), r.write)
	options := translate.DefaultOptions()
	options.Import = true
	r.Importer = New(Config{
		Kubernetes: client, Reporter: notice.New(log), Options: options, Logger: log,
		ExternalNames: &externalname.Options{Namespace: "names", Domain: "consul"},
		MayWrite:      func(context.Context) bool { return !r.deposed.Load() },
		Mirror: mirror.New(mirror.Config{
			Client: client, Options: options, ProbeInterval: 5 * time.Second, Logger: log,
			OnChange: func(keys ...string) { r.Changed(keys...) }, OnListed: func() { r.Listed() }, OnFailure: func() {}, OnChecked: func(bool) {},
		}),
		Client: &subscribe.Client{Writers: []string{"passthrough:///writer"}, Logger: log, DialOptions: []grpc.DialOption{
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
		}},
	})
	r.Reporter.Start(t.Context(), client)
	var done sync.WaitGroup
	done.Go(func() { _ = server.Serve(listener) })
	done.Go(func() { _ = r.Mirror.Run(t.Context()) })
	done.Go(func() {
		r.Run(t.Context(), &rollcallv1.ImportHello{ClusterId: "east"}, func() (string, bool) { return "dc1", true })
	})
	t.Cleanup(func() { server.Stop(); done.Wait() })
	time.Sleep(3 * time.Second)
	r.consulHas()
	r.consulLists()
	return r
}

func (r *running) Import(stream rollcallv1.ImportService_ImportServer) error {
	next := &rollcallv1.ImportResponse{Message: &rollcallv1.ImportResponse_Welcome{Welcome: &rollcallv1.ImportWelcome{}}}
	for stream.Send(next) == nil {
		select {
		case <-stream.Context().Done():
			return nil
		case next = <-r.updates:
		case <-time.After(rules.ImportHeartbeat):
			next = &rollcallv1.ImportResponse{Message: &rollcallv1.ImportResponse_Heartbeat{Heartbeat: &rollcallv1.ImportHeartbeat{}}}
		}
	}
	return nil
}

// consulHas gives "db" instances at these addresses, with "!" before one that is not ready.
func (r *running) consulHas(addresses ...string) {
	update := &rollcallv1.InstancesUpdate{Name: "db", Complete: true}
	for _, text := range addresses {
		address, unready := strings.CutPrefix(text, "!")
		update.Instances = append(update.Instances, &rollcallv1.ImportedInstance{Address: address, Port: 80, Ready: !unready})
	}
	r.updates <- &rollcallv1.ImportResponse{Message: &rollcallv1.ImportResponse_Instances{Instances: update}}
	time.Sleep(time.Millisecond)
}

func (r *running) consulLists(names ...string) {
	r.updates <- &rollcallv1.ImportResponse{Message: &rollcallv1.ImportResponse_Names{Names: &rollcallv1.NamesUpdate{Complete: true, Added: names}}}
	time.Sleep(time.Millisecond)
}

func (r *running) read(context.Context, string, string) error {
	if r.down.Load() {
		return net.ErrClosed
	}
	return nil
}

func (r *running) write(ctx context.Context, request simkube.Request) error {
	r.mu.Lock()
	r.sent = append(r.sent, request.Verb)
	r.mu.Unlock()
	if carry := r.carrier.Load(); carry != nil {
		return (*carry)(ctx, request)
	}
	return apply(request)
}

func apply(request simkube.Request) error { return request.Apply(func(simkube.Write) {}) }

func (r *running) carryBy(carry simkube.Carrier) { r.carrier.Store(&carry) }

// verbs returns those of the writes since the last call.
func (r *running) verbs() (verbs []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	verbs, r.sent = r.sent, nil
	return verbs
}

// served lists the endpoints of all slices, as consulHas takes them.
func (r *running) served() (list []string) {
	for _, slice := range r.api.Contents().Slices {
		for _, e := range slice.Endpoints {
			list = append(list, map[bool]string{false: "!"}[*e.Conditions.Ready]+e.Addresses[0])
		}
	}
	slices.Sort(list)
	return list
}

// problems returns the status's, a line each.
func (r *running) problems() string {
	var lines []string
	for _, problem := range r.Status().GetProblems() {
		lines = append(lines, problem.GetMessage())
	}
	return strings.Join(lines, "\n")
}
