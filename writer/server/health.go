package server

import (
	"context"
	"sync"

	"google.golang.org/grpc"
	grpchealth "google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"github.com/rollcall/rollcall/internal/rules"
)

// health reports the writer's readiness, for the server and for each of its services.
type health struct {
	*grpchealth.Server
	ready   func() error
	address string

	mu       sync.Mutex
	services map[string]struct{}
}

func newHealth(ready func() error, address string) *health {
	return &health{Server: grpchealth.NewServer(), ready: ready, address: address, services: map[string]struct{}{"": {}}}
}

func (h *health) addServices(services map[string]grpc.ServiceInfo) {
	h.mu.Lock()
	for name := range services {
		h.services[name] = struct{}{}
	}
	h.mu.Unlock()
	h.update()
}

func (h *health) update() {
	h.mu.Lock()
	defer h.mu.Unlock()
	state := grpc_health_v1.HealthCheckResponse_SERVING
	if h.ready() != nil {
		state = grpc_health_v1.HealthCheckResponse_NOT_SERVING
	}
	for name := range h.services {
		h.SetServingStatus(name, state)
	}
}

// Check reports the present state. Watch may lag by up to recheckInterval.
func (h *health) Check(ctx context.Context, request *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	h.update()
	if err := grpc.SetHeader(ctx, metadata.Pairs(rules.WriterHeader, h.address)); err != nil {
		return nil, err
	}
	return h.Server.Check(ctx, request)
}
