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

// Listener is a net.Listener, with the credentials that secure its connections.
type Listener struct {
	net.Listener
	credentials credentials.TransportCredentials
	trust       *trust.Server // nil in memory
}

// Listen listens at HOST:PORT. It refuses plaintext off loopback, unless trust allows it.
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

// Address is the HOST:PORT at which others reach the listener. A host or port that
// advertised leaves out is taken from the listener. If that listens on every
// interface, the host is this machine's name.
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

// rpcServer serves one listener. Each listener needs its own gRPC server, because
// gRPC sets credentials per server.
type rpcServer struct {
	listener *Listener
	conns    *connTracker
	rpc      *grpc.Server
}

func (s rpcServer) serve() error {
	if err := s.rpc.Serve(s.listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
		return fmt.Errorf("serving gRPC on %s: %w", s.listener.Addr(), err)
	}
	return nil
}

// stop closes the connections itself after stopTimeout, because even gRPC's Stop
// waits for a client that stalls in its handshake.
func (s rpcServer) stop() {
	defer time.AfterFunc(stopTimeout, s.conns.closeAll).Stop()
	s.rpc.GracefulStop()
}
