package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Endpoints is what a process serves over HTTP. /healthz answers 200 whenever
// the process runs: restarting it would cure no outage of what it depends on.
type Endpoints struct {
	// Ready decides /readyz: 200 for nil, else 503 with the error. Nil is always ready.
	Ready func() error
	// Metrics, if set, is served at MetricsPath, which defaults to /metrics.
	Metrics     prometheus.Gatherer
	MetricsPath string
	// AlivePath, if set, is a further liveness probe, which answers 204.
	AlivePath string
	// Profiles adds /debug/pprof/.
	Profiles bool
}

// Handler routes requests to the endpoints.
func (e Endpoints) Handler() http.Handler {
	routes := map[string]http.Handler{"/healthz": probe(nil), "/readyz": probe(e.Ready)}
	if e.Metrics != nil {
		routes[cmp.Or(e.MetricsPath, "/metrics")] = promhttp.HandlerFor(e.Metrics, promhttp.HandlerOpts{})
	}
	if e.AlivePath != "" {
		routes[e.AlivePath] = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	}
	rest := http.NewServeMux()
	if e.Profiles {
		rest.HandleFunc("/debug/pprof/", pprof.Index)
		rest.HandleFunc("/debug/pprof/profile", pprof.Profile)
		rest.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	// The paths come from flags, and a ServeMux would read them as patterns.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if route, ok := routes[r.URL.Path]; ok {
			route.ServeHTTP(w, r)
			return
		}
		rest.ServeHTTP(w, r)
	})
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if check != nil {
			if err := check(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}

// Serve serves the endpoints at an address until ctx ends, and then returns
// nil. With an empty address it returns nil at once.
func (e Endpoints) Serve(ctx context.Context, log *slog.Logger, address string) error {
	address = strings.TrimSpace(address)
	if address == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("cannot serve probes and metrics: %w; give --http-listen another HOST:PORT, or :PORT for every interface", err)
	}
	log.Info("serving HTTP", "address", listener.Addr().String())
	server := &http.Server{
		Handler:           e.Handler(),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       5 * time.Minute,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving probes and metrics: %w", err)
	}
	return nil
}
