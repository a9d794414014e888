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

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/trust"
	"github.com/rollcall/rollcall/writer/policy"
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
	// closing closes all connections when it ends, also those in their handshake.
	closing context.Context
	open    sync.Map // of *connection
}

// connection is an open connection. Only recheck uses the fields from chain on.
type connection struct {
	net.Conn
	forget func()
	// trusted is cancelled, with a gRPC status, when the certificate becomes invalid.
	trusted  context.Context
	distrust context.CancelCauseFunc

	chain       []*x509.Certificate // nil in plaintext
	authorities *x509.CertPool      // that chain was last checked against
	validUntil  time.Time
}

func (t *connTracker) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	stop := context.AfterFunc(t.closing, func() { _ = raw.Close() })
	secured, info, err := t.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		stop()
		t.log.refusedHandshake(raw.RemoteAddr(), err)
		return nil, nil, err
	}
	tlsInfo, _ := info.(credentials.TLSInfo)
	c := &connection{Conn: secured, chain: tlsInfo.State.PeerCertificates}
	c.trusted, c.distrust = context.WithCancelCause(context.Background())
	c.forget = func() { stop(); t.open.Delete(c) }
	t.open.Store(c, nil)
	return c, info, nil
}

// recheck verifies a chain again only if it may have expired or the authorities changed.
func (t *connTracker) recheck() {
	authorities, now := t.trust.Authorities(), time.Now()
	for key := range t.open.Range {
		c := key.(*connection)
		if c.chain == nil || c.authorities == authorities && now.Before(c.validUntil) {
			continue
		}
		validUntil, err := trust.ValidUntil(c.chain, authorities)
		c.authorities, c.validUntil = authorities, validUntil
		if err != nil {
			c.chain = nil
			c.distrust(status.Errorf(codes.Unauthenticated, "the connection's client certificate is no longer valid: %v", err))
			time.AfterFunc(hangUpDelay, func() { _ = c.Close() })
		}
	}
}

func unaryWhileTrusted(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (response any, err error) {
	err = whileTrusted(ctx, func(ctx context.Context) error {
		response, err = handler(ctx, request)
		return err
	})
	return response, err
}

func streamWhileTrusted(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return whileTrusted(stream.Context(), func(ctx context.Context) error {
		return handler(service, &middleware.WrappedServerStream{ServerStream: stream, WrappedContext: ctx})
	})
}

// whileTrusted runs a call, and cancels it if its certificate becomes invalid.
func whileTrusted(ctx context.Context, call func(context.Context) error) error {
	remote, _ := peer.FromContext(ctx)
	trusted := remote.Addr.(trackedAddr).trusted // ServerHandshake wraps every connection.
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

func (c *connection) RemoteAddr() net.Addr { return trackedAddr{c.Conn.RemoteAddr(), c.trusted} }

func (c *connection) Close() error {
	c.forget()
	return c.Conn.Close()
}

// trackedAddr lets a call find whether its connection is trusted. It rides on the remote address,
// because gRPC gives a call nothing else of the net.Conn.
type trackedAddr struct {
	net.Addr
	trusted context.Context
}

// admittedStreams ends a Sync or Import stream when the policy for its cluster changes. The
// writer checks the policy only at a Hello, and a stream can last for months.
type admittedStreams struct {
	policy *policy.File
	open   sync.Map // of *admittedStream, from its hello on
}

type admittedStream struct {
	*middleware.WrappedServerStream
	all       *admittedStreams
	end       context.CancelCauseFunc
	clusterID string
	rules     *policy.Rules // that admitted it
}

func (a *admittedStreams) intercept(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	admitted := info.FullMethod == rollcallv1.SyncService_Sync_FullMethodName || info.FullMethod == rollcallv1.ImportService_Import_FullMethodName
	if a.policy == nil || !admitted {
		return handler(service, stream)
	}
	ctx, end := context.WithCancelCause(stream.Context())
	defer end(nil)
	return handler(service, &admittedStream{WrappedServerStream: &middleware.WrappedServerStream{ServerStream: stream, WrappedContext: ctx}, all: a, end: end})
}

func (a *admittedStreams) recheck() {
	if a.policy == nil {
		return
	}
	rules := a.policy.Rules()
	for key := range a.open.Range {
		if s := key.(*admittedStream); !rules.Agree(s.rules, s.clusterID) {
			s.end(status.Error(codes.Unavailable, "the writer's policy for this cluster changed; connect again"))
		}
	}
}

// RecvMsg records the rules before the writer checks the Hello. An edit that falls
// between the two may then end the stream needlessly, but is never missed.
func (s *admittedStream) RecvMsg(message any) error {
	err := s.ServerStream.RecvMsg(message)
	if clusterID := clusterOfHello(message); clusterID != "" && err == nil && s.rules == nil {
		s.clusterID, s.rules = clusterID, s.all.policy.Rules()
		s.all.open.Store(s, nil)
		context.AfterFunc(s.Context(), func() { s.all.open.Delete(s) })
	}
	return err
}

// clusterOfHello returns the cluster that a message names if it is a hello, or else "".
func clusterOfHello(message any) string {
	switch request := message.(type) {
	case *rollcallv1.SyncRequest:
		return request.GetHello().GetClusterId()
	case *rollcallv1.ImportRequest:
		return request.GetHello().GetClusterId()
	}
	return ""
}
