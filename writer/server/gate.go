package server

import (
	"context"
	"crypto/x509"
	"net"
	"sync"
	"time"

	middleware "github.com/grpc-ecosystem/go-grpc-middleware/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/rollcall/rollcall/internal/trust"
)

// hangUpDelay lets the statuses of a distrusted connection's calls reach the
// client. Closing it then makes any client show its current certificate, where
// it would otherwise retry for ever over the connection that has the old one.
const hangUpDelay = 500 * time.Millisecond

// gate shakes hands with a listener's connections, and ends the calls of those
// whose certificates it would no longer accept.
type gate struct {
	credentials.TransportCredentials
	trust   *trust.Server
	journal *journal

	mu   sync.Mutex
	open map[*connection]struct{}
}

func newGate(listener *Listener, journal *journal) *gate {
	return &gate{TransportCredentials: listener.credentials, trust: listener.trust, journal: journal, open: map[*connection]struct{}{}}
}

// connection is an open connection.
type connection struct {
	raw net.Conn
	// trusted ends, with a gRPC status as its cause, when the certificate does.
	trusted  context.Context
	distrust context.CancelCauseFunc

	// These are guarded by gate.mu.
	chain       []*x509.Certificate // nil in plaintext
	authorities *x509.CertPool      // that chain was last checked against
	validUntil  time.Time
}

func (g *gate) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	c := &connection{raw: raw}
	c.trusted, c.distrust = context.WithCancelCause(context.Background())
	g.locked(func() { g.open[c] = struct{}{} })
	forget := func() { g.locked(func() { delete(g.open, c) }) }

	secured, info, err := g.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		forget()
		g.journal.refusedHandshake(raw.RemoteAddr(), err)
		return nil, nil, err
	}
	if tlsInfo, ok := info.(credentials.TLSInfo); ok {
		g.locked(func() { c.chain = tlsInfo.State.PeerCertificates })
	}
	return gatedConn{Conn: secured, remote: gatedAddr{Addr: secured.RemoteAddr(), connection: c}, forget: forget}, info, nil
}

func (g *gate) locked(step func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	step()
}

// review verifies a chain again only if it may have expired or the authorities changed.
func (g *gate) review() {
	authorities, now := g.trust.Authorities(), time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	for c := range g.open {
		if c.chain == nil || c.authorities == authorities && now.Before(c.validUntil) {
			continue
		}
		validUntil, err := trust.ValidUntil(c.chain, authorities)
		c.authorities, c.validUntil = authorities, validUntil
		if err != nil {
			c.chain = nil
			c.distrust(status.Errorf(codes.Unauthenticated, "the connection's client certificate is no longer valid: %v", err))
			time.AfterFunc(hangUpDelay, func() { _ = c.raw.Close() })
		}
	}
}

func (g *gate) closeAll() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for c := range g.open {
		_ = c.raw.Close()
	}
}

func (g *gate) unary(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (response any, err error) {
	err = whileTrusted(ctx, func(ctx context.Context) error {
		response, err = handler(ctx, request)
		return err
	})
	return response, err
}

func (g *gate) stream(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return whileTrusted(stream.Context(), func(ctx context.Context) error {
		return handler(service, &middleware.WrappedServerStream{ServerStream: stream, WrappedContext: ctx})
	})
}

// whileTrusted runs a call in a context that ends with its connection's certificate.
func whileTrusted(ctx context.Context, call func(context.Context) error) error {
	remote, _ := peer.FromContext(ctx)
	trusted := remote.Addr.(gatedAddr).connection.trusted // Every connection passes the gate.
	if trusted.Err() != nil {
		return context.Cause(trusted)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(trusted, func() { cancel(context.Cause(trusted)) })()
	err := call(ctx)
	if err != nil && trusted.Err() != nil {
		return context.Cause(trusted)
	}
	return err
}

// gatedConn leaves its gate when it is closed.
type gatedConn struct {
	net.Conn
	remote gatedAddr
	forget func()
}

func (c gatedConn) RemoteAddr() net.Addr { return c.remote }

func (c gatedConn) Close() error {
	c.forget()
	return c.Conn.Close()
}

// gatedAddr leads from a call to its connection, of which gRPC passes on only
// the addresses.
type gatedAddr struct {
	net.Addr
	connection *connection
}
