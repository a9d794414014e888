// Package writer is the Consul side of rollcall. It serves the streams of any
// number of clusters, times the leases of those that have none, and answers
// inspection. It has no state of its own that must last: writers that share a
// Consul datacenter are interchangeable.
package writer

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/writer/connect"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/metrics"
)

// The defaults of Config.
const (
	DefaultAuditInterval = 10 * time.Second
	DefaultReapHold      = 15 * time.Minute
	DefaultMaxInstances  = 1_000_000
	DefaultMaxStreams    = 5000
)

// Config configures a Writer. Only Consul is required.
type Config struct {
	// Consul is the connection to use. The writer keeps at most 30 requests open.
	Consul *connect.Connection
	// Address is how others reach this writer. Other writers redirect to it.
	Address string
	// AuditInterval is the time within which outside edits are repaired.
	AuditInterval time.Duration
	// ReapHold is how long a mass removal waits.
	ReapHold time.Duration
	// MaxInstances bounds each cluster.
	MaxInstances int
	// MaxStreams bounds the streaming calls that are open at once.
	MaxStreams int
	// Admit decides whether a cluster may sync, and within what limits. The hello
	// is valid and its lease is filled in. Nil admits all.
	Admit func(*rollcallv1.Hello) (Grant, error)
	// OnlyCluster, if set, is the only cluster that this writer marks or expires.
	OnlyCluster string

	Logger     *slog.Logger
	Registerer prometheus.Registerer
}

// Grant limits what one cluster may register. The zero value sets no limit.
type Grant struct {
	MaxInstances int
	AllowsName   func(consulName string) bool
}

// Writer serves SyncService, InspectService and AdminService.
type Writer struct {
	config   Config
	env      *cluster.Env
	presence *presence
	calls    *calls
	streams  *streams
	feed     *feed
	records  *records
}

// New returns a writer, which takes no cluster before Run is called.
func New(config Config) *Writer {
	config.AuditInterval = cmp.Or(config.AuditInterval, DefaultAuditInterval)
	config.MaxInstances = cmp.Or(config.MaxInstances, DefaultMaxInstances)
	w := &Writer{
		config:  config,
		calls:   newCalls(cmp.Or(config.MaxStreams, DefaultMaxStreams)),
		streams: newStreams(),
		feed:    newFeed(),
		records: &records{},
	}
	w.env = &cluster.Env{
		Consul:    consul.New(config.Consul),
		Log:       cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		Metrics:   metrics.New(config.Registerer),
		ReapHold:  cmp.Or(config.ReapHold, DefaultReapHold),
		Committed: w.feed.publish,
	}
	w.presence = newPresence(w.env, "rollcall writer "+config.Address, w.streams.endAll)
	w.env.Watched = w.presence.watched
	if config.Registerer != nil {
		config.Registerer.MustRegister(collector{w})
	}
	return w
}

// Register adds the writer's services to a gRPC server. Over TLS they authorize
// callers by certificate; without it, every caller may do anything.
func (w *Writer) Register(server grpc.ServiceRegistrar) {
	rollcallv1.RegisterSyncServiceServer(server, syncService{w: w})
	rollcallv1.RegisterInspectServiceServer(server, inspectService{w: w})
	rollcallv1.RegisterAdminServiceServer(server, adminService{w: w})
}

// Ready returns nil while the writer is in contact with Consul.
func (w *Writer) Ready() error { return w.presence.ready() }

// Run keeps contact with Consul, times leases and starts audits until ctx ends.
// Then it ends all streams, which removes nothing, and leaves their clusters to
// other writers. It rides out any fault of Consul, and may be called only once.
func (w *Writer) Run(ctx context.Context) error {
	var workers sync.WaitGroup
	workers.Go(func() { w.presence.run(ctx) })
	workers.Go(func() { w.watchRecords(ctx) })
	workers.Go(func() { newJanitor(w).run(ctx) })
	workers.Go(func() { w.probe(ctx) })
	<-ctx.Done()
	w.calls.close()
	workers.Wait()
	w.presence.leave(ctx)
	return nil
}

// auditPeriod leaves a quarter of the interval for reading and repairing.
func (w *Writer) auditPeriod() time.Duration { return w.config.AuditInterval * 3 / 4 }

// probe asks once, for all clusters, whether the catalog has changed.
func (w *Writer) probe(ctx context.Context) {
	for backoff.Sleep(ctx, w.auditPeriod()) {
		if len(w.streams.all()) == 0 {
			continue
		}
		at := time.Now()
		stamp, err := w.env.Consul.Probe(ctx)
		if w.env.Count(err); err != nil {
			continue
		}
		for _, s := range w.streams.all() {
			s.loop.Audit(cluster.Probe{Stamp: stamp, At: at})
		}
	}
}

// farewell bounds a request that tidies up after ctx has ended.
func farewell(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
}
