package network

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/consul/api"
)

// backend is an HTTP server that answers with its name. It goes on doing so while it is
// sick, so only a change of endpoints can keep requests from it.
type backend struct {
	name, address string
	port          int
	sick          atomic.Bool
}

func startBackend(t *testing.T, name, address string, port int) *backend {
	t.Helper()
	b := &backend{name: name, address: address, port: port}
	listener, err := net.Listen("tcp", b.hostPort())
	check(t, err)
	server := &http.Server{Handler: b}
	go server.Serve(listener) //nolint:errcheck // It only ends when it is closed.
	t.Cleanup(func() { server.Close() })
	return b
}

func (b *backend) hostPort() string { return net.JoinHostPort(b.address, strconv.Itoa(b.port)) }

func (b *backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/health" && b.sick.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_, _ = io.WriteString(w, b.name)
}

// register makes backends the instances of a Consul name, with checks that Consul runs itself.
func (s *site) register(t *testing.T, name string, backends ...*backend) {
	t.Helper()
	for _, b := range backends {
		check(t, s.consul.Client.Agent().ServiceRegister(&api.AgentServiceRegistration{
			ID: b.name, Name: name, Address: b.address, Port: b.port,
			Check: &api.AgentServiceCheck{HTTP: "http://" + b.hostPort() + "/health", Interval: "1s", Timeout: "10s"},
		}))
	}
}

// passes is a condition: Consul has this many passing instances of a name.
func (s *site) passes(name string, want int) func() error {
	return func() error {
		instances, _, err := s.consul.Client.Health().Service(name, "", true, nil)
		if err == nil && len(instances) != want {
			return fmt.Errorf("%s has %d passing instances, want %d", name, len(instances), want)
		}
		return err
	}
}
