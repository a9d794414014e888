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

// hangUpDelay lets calls return their statuses before a connection whose
// certificate has become invalid is closed. Closing it makes the client present
// its current certificate; it would otherwise retry for ever with the old one.
const hangUpDelay = 500 * time.Millisecond

// connTracker does the TLS handshakes of a listener, tracks its open connections,
// and ends the calls of those whose certificates are no longer valid.
type connTracker struct {
	credentials.TransportCredentials
	trust *trust.Server
	log   *callLogger

	mu   sync.Mutex
	open map[*connection]struct{}
}

func newConnTracker(listener *Listener, log *callLogger) *connTracker {
	return &connTracker{TransportCredentials: listener.credentials, trust: listener.trust, log: log, open: map[*connection]struct{}{}}
}

type connection struct {
	raw net.Conn
	// trusted is cancelled, with a gRPC status, when the certificate becomes invalid.
	trusted  context.Context
	distrust context.CancelCauseFunc

	// These are guarded by connTracker.mu.
	chain       []*x509.Certificate // nil in plaintext
	authorities *x509.CertPool      // that chain was last checked against
	validUntil  time.Time
}

func (t *connTracker) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	c := &connection{raw: raw}
	c.trusted, c.distrust = context.WithCancelCause(context.Background())
	t.locked(func() { t.open[c] = struct{}{} })
	forget := func() { t.locked(func() { delete(t.open, c) }) }

	secured, info, err := t.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		forget()
		t.log.refusedHandshake(raw.RemoteAddr(), err)
		return nil, nil, err
	}
	if tlsInfo, ok := info.(credentials.TLSInfo); ok {
		t.locked(func() { c.chain = tlsInfo.State.PeerCertificates })
	}
	return trackedConn{Conn: secured, remote: trackedAddr{Addr: secured.RemoteAddr(), connection: c}, forget: forget}, info, nil
}

func (t *connTracker) locked(step func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	step()
}

// recheck verifies a chain again only if it may have expired or the authorities changed.
func (t *connTracker) recheck() {
	authorities, now := t.trust.Authorities(), time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	for c := range t.open {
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

func (t *connTracker) closeAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for c := range t.open {
		_ = c.raw.Close()
	}
}

func (t *connTracker) unary(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (response any, err error) {
	err = whileTrusted(ctx, func(ctx context.Context) error {
		response, err = handler(ctx, request)
		return err
	})
	return response, err
}

func (t *connTracker) stream(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return whileTrusted(stream.Context(), func(ctx context.Context) error {
		return handler(service, &middleware.WrappedServerStream{ServerStream: stream, WrappedContext: ctx})
	})
}

// whileTrusted runs a call, and cancels it if its certificate becomes invalid.
func whileTrusted(ctx context.Context, call func(context.Context) error) error {
	remote, _ := peer.FromContext(ctx)
	trusted := remote.Addr.(trackedAddr).connection.trusted // ServerHandshake wraps every connection.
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

// trackedConn stops being tracked when it is closed.
type trackedConn struct {
	net.Conn
	remote trackedAddr
	forget func()
}

func (c trackedConn) RemoteAddr() net.Addr { return c.remote }

func (c trackedConn) Close() error {
	c.forget()
	return c.Conn.Close()
}

// trackedAddr lets a call find its connection. It rides on the remote address,
// because gRPC gives a call nothing else of the net.Conn.
type trackedAddr struct {
	net.Addr
	connection *connection
}
