package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/rollcall/rollcall/internal/trust"
)

// Listener is a place to be called at, and the proof that callers must give there.
type Listener struct {
	net.Listener
	credentials credentials.TransportCredentials
	trust       *trust.Server // nil in memory
}

// Listen listens at HOST:PORT, unless that would be plaintext where trust forbids it.
func Listen(ctx context.Context, address string, trust *trust.Server) (*Listener, error) {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, fmt.Errorf("--listen %q must be HOST:PORT, or :PORT for every interface", address)
	}
	creds, err := trust.Credentials(address)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return &Listener{Listener: listener, credentials: creds, trust: trust}, nil
}

// InMemory returns a listener that only this process can reach, and a dialer for
// grpc.WithContextDialer. It speaks plaintext, so its callers are admins.
func InMemory() (*Listener, func(context.Context, string) (net.Conn, error)) {
	pipe := bufconn.Listen(256 << 10)
	return &Listener{Listener: pipe, credentials: insecure.NewCredentials()},
		func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }
}

// Address is the HOST:PORT at which others reach the listener. What advertised
// leaves out is the listener's own, with this machine's name for a host that
// means every interface.
func (l *Listener) Address(advertised string) string {
	advertised = strings.TrimSpace(advertised)
	host, port, err := net.SplitHostPort(advertised)
	if err != nil {
		host = strings.Trim(advertised, "[]")
	}
	ownHost, ownPort, _ := net.SplitHostPort(l.Addr().String())
	if name, err := os.Hostname(); err == nil && net.ParseIP(ownHost).IsUnspecified() {
		ownHost = name
	}
	return net.JoinHostPort(cmp.Or(host, ownHost), cmp.Or(port, ownPort))
}

// port is a listener in service. Each has its own gRPC server, which is what
// credentials belong to.
type port struct {
	listener *Listener
	gate     *gate
	rpc      *grpc.Server
}

func (p port) serve() error {
	if err := p.rpc.Serve(p.listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
		return fmt.Errorf("serving gRPC on %s: %w", p.listener.Addr(), err)
	}
	return nil
}

// stop closes the connections itself when time is up, since even gRPC's Stop
// waits for those that are silent in their handshake.
func (p port) stop() {
	defer time.AfterFunc(stopTimeout, p.gate.closeAll).Stop()
	p.rpc.GracefulStop()
}
