// Package stream is the watcher's side of the Sync protocol. It keeps a writer's
// view of one cluster equal to a Source, and knows nothing of Kubernetes.
package stream

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
)

// DefaultResyncInterval is the time between snapshots on one stream.
const DefaultResyncInterval = 10 * time.Minute

// Source is a view of a cluster's Services. After a Service has changed, and
// after the view has become current, its owner must call Client.Changed.
type Source interface {
	// Current reports whether the view is complete and recent. While it is not,
	// the client sends no Hello, snapshot, delta or renewal; but see Config.Refreshing.
	Current() bool
	// Services lists, as "namespace/name", at least the Services that are synced.
	// "namespace/*", described with a refusal, stands for a namespace that cannot be
	// read, and keeps its instances as they are.
	Services() []string
	// Describe returns a Service's name with its refusal, or with its definition
	// and all its endpoints, each identity once. It returns nil if the Service is
	// gone or not synced. The result must not be modified afterwards.
	Describe(service string) *rollcallv1.ServiceUpdate
}

// Config sets up a Client. Source, Writers and transport credentials among the
// DialOptions are required.
type Config struct {
	Source Source
	// Writers are gRPC targets. Any of them will do.
	Writers     []string
	DialOptions []grpc.DialOption
	// ResyncInterval is DefaultResyncInterval if zero.
	ResyncInterval time.Duration
	// Check, if set, compares the Source with its cluster. It is called before a
	// stream's first snapshot, and before those that the writer or ResyncInterval
	// ask for. Deltas and renewals go on meanwhile. If it reports false, no snapshot
	// is sent until the Source's owner calls Client.Resync.
	Check func(context.Context) bool
	// Refreshing, if set, reports whether a Source that is not current is only being
	// read again. The lease is still renewed then.
	Refreshing func() bool
	// Imports, if set, gives the status that goes with each heartbeat. It must not block.
	Imports func() *rollcallv1.ImportStatus
	// OnRejection receives the writer's rejections. It must not block.
	OnRejection func(*rollcallv1.Rejection)
	// OnReceipts, if set, is told that Client.Receipts has news of a Service. It must not block.
	OnReceipts func(service string)
	Logger     *slog.Logger
	Registerer prometheus.Registerer
}

// Client holds one stream at a time open to one of the writers.
type Client struct {
	config                Config
	log                   *slog.Logger
	metrics               *metrics
	backlog               *backlog
	connected, superseded atomic.Bool
	// resyncedAt is when Resync was last called, or nil.
	resyncedAt atomic.Pointer[time.Time]

	datacenters *datacenters
	receipts    receiptBook
}

// New returns a client that does nothing until Run.
func New(config Config) *Client {
	config.ResyncInterval = cmp.Or(config.ResyncInterval, DefaultResyncInterval)
	datacenters := &datacenters{of: map[string]string{}}
	registerRefusedWriters(config.Registerer, datacenters)
	return &Client{
		config:  config,
		log:     cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		metrics: newMetrics(config.Registerer),
		backlog: newBacklog(),

		datacenters: datacenters,
	}
}

// Changed marks Services as dirty, and has the client look at its Source again
// even if none is named. It never blocks or calls the Source.
func (c *Client) Changed(services ...string) { c.backlog.mark(services) }

// Resync asks for a snapshot, with no Config.Check before it. It never blocks or
// calls the Source.
func (c *Client) Resync() {
	c.resyncedAt.Store(new(time.Now()))
	c.backlog.requestSnapshot()
}

// Connected reports whether a writer has welcomed the present stream.
func (c *Client) Connected() bool { return c.connected.Load() }

// Superseded reports whether a writer has said, since the last welcome, that another
// watcher has the cluster.
func (c *Client) Superseded() bool { return c.superseded.Load() }

// Datacenter returns the Consul datacenter that the cluster syncs to. It is "" until
// that is settled, and if the writers do not say.
func (c *Client) Datacenter() string { return c.datacenters.current() }

// Run syncs for one leadership term. It reconnects after any failure, until ctx
// ends. It fills in the Hello's protocol version, attempt and heartbeat interval,
// and sets an unset term to now. Calls must not overlap.
func (c *Client) Run(ctx context.Context, hello *rollcallv1.Hello) {
	hello = proto.CloneOf(hello)
	hello.ProtocolVersion = rules.ProtocolVersion
	hello.HeartbeatInterval = durationpb.New(paceOf(hello.GetLease()).writer)
	if hello.GetTerm() == nil {
		hello.Term = timestamppb.Now()
	}
	connector := newConnector(c, hello)
	connector.findHome(ctx)
	for c.awaitCurrent(ctx) {
		if s := connector.connect(ctx); s != nil {
			connector.serve(ctx, s)
		}
	}
}

func (c *Client) awaitCurrent(ctx context.Context) bool {
	for ctx.Err() == nil && !c.config.Source.Current() {
		select {
		case <-ctx.Done():
		case <-c.backlog.wake:
		}
	}
	return ctx.Err() == nil
}
