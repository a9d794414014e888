// Package server serves a writer over gRPC, with TLS, health, reflection, logs
// and metrics.
package server

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	grpcprom "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/policy"
)

const (
	// recheckInterval is how soon a change of health, certificates or policy
	// reaches the connections and streams that are already open.
	recheckInterval = time.Second
	// stopTimeout is how long calls get to finish once the writer has stopped.
	stopTimeout = 2 * time.Second
)

// Writer is what is served: a *writer.Writer.
type Writer interface {
	Register(grpc.ServiceRegistrar)
	Run(context.Context) error
	Ready() error
}

// Config says what to serve, and where.
type Config struct {
	Writer Writer
	// Address is the writer's Config.Address, by which the CLI tells writers apart.
	Address   string
	Listeners []*Listener
	// Policy, if set, is the one that the writer admits by. A cluster's stream is
	// ended when its rule changes, so that its next Hello meets the new one.
	Policy     *policy.File
	Logger     *slog.Logger          // nil logs nothing
	Registerer prometheus.Registerer // nil registers nothing
}

// Run runs the writer and serves it until ctx ends or either fails. It closes
// the listeners, and returns nil after a clean stop.
func Run(ctx context.Context, config Config) error {
	s := &server{
		Config:  config,
		log:     &callLogger{log: cmp.Or(config.Logger, slog.New(slog.DiscardHandler))},
		metrics: grpcprom.NewServerMetrics(),
		health:  newHealth(config.Writer.Ready, config.Address),
		streams: &admittedStreams{policy: config.Policy, open: map[*admittedStream]struct{}{}},
	}
	if config.Registerer != nil {
		config.Registerer.MustRegister(s.metrics)
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, listener := range config.Listeners {
		srv := s.open(listener)
		s.rpcServers = append(s.rpcServers, srv)
		group.Go(srv.serve)
	}
	group.Go(func() error { return s.recheck(ctx) })
	group.Go(func() error {
		defer s.stop() // After Run, so that the writer first ends its streams with a status that says why.
		return config.Writer.Run(ctx)
	})
	return group.Wait()
}

type server struct {
	Config
	log        *callLogger
	metrics    *grpcprom.ServerMetrics
	health     *health
	streams    *admittedStreams
	rpcServers []rpcServer
}

func (s *server) open(listener *Listener) rpcServer {
	conns := newConnTracker(listener, s.log)
	logOptions := []logging.Option{
		logging.WithLogOnEvents(logging.FinishCall),
		logging.WithLevels(levelOf),
		logging.WithFieldsFromContext(callerFields),
		logging.WithDurationField(logging.DurationToDurationField),
		logging.WithDisableLoggingFields(logging.SystemTag[0], logging.ComponentFieldKey, logging.MethodTypeFieldKey),
	}
	onPanic := recovery.WithRecoveryHandler(s.log.panicked)
	rpc := grpc.NewServer(
		grpc.Creds(conns),
		grpc.ChainUnaryInterceptor(s.metrics.UnaryServerInterceptor(), logging.UnaryServerInterceptor(s.log, logOptions...),
			recovery.UnaryServerInterceptor(onPanic), conns.unary),
		grpc.ChainStreamInterceptor(s.metrics.StreamServerInterceptor(), logging.StreamServerInterceptor(s.log, logOptions...),
			recovery.StreamServerInterceptor(onPanic), conns.stream, s.streams.intercept),
		grpc.MaxRecvMsgSize(rules.MaxMessageBytes),
		// Enough for 10 MB/s at a round trip of 100 ms, from the first byte. Left to
		// itself gRPC starts at 64 KiB, and may buffer 16 MiB for each of hundreds of streams.
		grpc.StaticStreamWindowSize(1<<20),
		grpc.StaticConnWindowSize(4<<20),
		grpc.ConnectionTimeout(10*time.Second),
		// Sync has heartbeats of its own. These find dead callers of WatchChanges,
		// and keep load balancers from closing a quiet one.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second, Timeout: 20 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	)
	s.Writer.Register(rpc)
	s.health.addServices(rpc.GetServiceInfo())
	grpc_health_v1.RegisterHealthServer(rpc, s.health)
	reflection.Register(rpc)
	return rpcServer{listener: listener, conns: conns, rpc: rpc}
}

func (s *server) recheck(ctx context.Context) error {
	ticker := time.NewTicker(recheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			s.health.Shutdown()
			return nil
		case <-ticker.C:
			s.health.update()
			s.streams.recheck()
			for _, srv := range s.rpcServers {
				srv.conns.recheck()
			}
		}
	}
}

func (s *server) stop() {
	var stopping sync.WaitGroup
	for _, srv := range s.rpcServers {
		stopping.Go(srv.stop)
	}
	stopping.Wait()
}
