package server

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"strings"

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
