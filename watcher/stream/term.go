package stream

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
)

const minReconnectDelay = 50 * time.Millisecond

// term is the state that lasts from one stream to the next.
type term struct {
	*Client
	hello   *rollcallv1.Hello
	writers []*writer
	// quiet is set once a welcome has been logged, until a stream makes progress.
	quiet bool
}

// writer is one address. Each backs off alone, so that a writer that answers
// quickly and fails cannot keep the watcher from one that works.
type writer struct {
	address string
	delay   time.Duration
	logged  map[string]bool // troubles since the last stream that made progress
}

// dialed is a connection that is either ready or has failed.
type dialed struct {
	writer *writer
	conn   *grpc.ClientConn
	err    error
}

func newTerm(c *Client, hello *rollcallv1.Hello) *term {
	t := &term{Client: c, hello: hello}
	for _, address := range c.config.Writers {
		t.writers = append(t.writers, &writer{address: address})
	}
	return t
}

// connect dials every writer at once and greets those that answer, one at a
// time: a Hello takes the cluster from any other stream, our own included. It
// returns nil if ctx ends or the Source is no longer current.
func (t *term) connect(ctx context.Context) *session {
	var dialers sync.WaitGroup
	defer dialers.Wait()
	dialing, stop := context.WithCancel(ctx)
	defer stop()

	answers := make(chan dialed)
	start := func(w *writer) {
		delay := jitter(w.delay)
		dialers.Go(func() { t.dial(dialing, w, delay, answers) })
	}
	for _, w := range t.writers {
		start(w)
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case d := <-answers:
			if !t.config.Source.Current() {
				d.close()
				return nil
			}
			s, err := t.greet(ctx, d)
			if err == nil {
				return s
			}
			t.failed(ctx, d.writer, "cannot open a stream to the writer", err)
			start(d.writer)
		}
	}
}

// dial always makes a new connection: the last one may be blackholed, and the
// name may have a new address.
func (t *term) dial(ctx context.Context, w *writer, delay time.Duration, answers chan<- dialed) {
	select {
	case <-ctx.Done():
		return
	case <-time.After(delay):
	}
	d := dialed{writer: w}
	options := append(dialDefaults(), grpc.WithChainStreamInterceptor(t.metrics.calls.StreamClientInterceptor()))
	d.conn, d.err = grpc.NewClient(w.address, append(options, t.config.DialOptions...)...)
	if d.err == nil {
		awaitHandshake(ctx, d.conn)
	}
	select {
	case <-ctx.Done():
		d.close()
	case answers <- d:
	}
}

func dialDefaults() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: minReconnectDelay, Multiplier: 2, Jitter: 0.2, MaxDelay: rules.MaxReconnectDelay},
			MinConnectTimeout: rules.MaxReconnectDelay,
		}),
		// One name may stand for several writers; don't always pick the same.
		grpc.WithDisableServiceConfig(),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig":[{"pick_first":{"shuffleAddressList":true}}]}`),
	}
}

// awaitHandshake returns once a call on conn would not have to wait. A frozen
// writer's kernel accepts connections, but it never completes the handshake.
func awaitHandshake(ctx context.Context, conn *grpc.ClientConn) {
	ctx, cancel := context.WithTimeout(ctx, 2*rules.MaxReconnectDelay)
	defer cancel()
	for state := conn.GetState(); state != connectivity.Ready && state != connectivity.TransientFailure; state = conn.GetState() {
		conn.Connect()
		if !conn.WaitForStateChange(ctx, state) {
			return
		}
	}
}

func (d dialed) close() {
	if d.conn != nil {
		_ = d.conn.Close()
	}
}

func (t *term) greet(ctx context.Context, d dialed) (*session, error) {
	if d.err != nil {
		return nil, d.err
	}
	t.hello.Attempt++
	s := newSession(ctx, t.Client, d, t.hello.GetHeartbeatInterval().AsDuration())
	welcome, err := s.greet(proto.CloneOf(t.hello))
	if err != nil {
		s.close()
		return nil, err
	}
	if !t.quiet {
		t.log.Info("connected to the writer", "writer", d.writer.address, "node", welcome.GetNodeName())
	}
	t.quiet = true
	return s, nil
}

// serve runs a welcomed stream to its end.
func (t *term) serve(ctx context.Context, s *session) {
	defer s.close()
	began := time.Now()
	err := s.run()
	// A Welcome alone is no progress: the snapshot may be refused every time.
	if s.window.everAcked() || time.Since(began) > rules.MaxReconnectDelay {
		t.quiet = false
		for _, w := range t.writers {
			w.delay, w.logged = 0, nil
		}
	}
	t.failed(ctx, s.writer, "the stream to the writer ended", err)
}

func (t *term) failed(ctx context.Context, w *writer, what string, err error) {
	if ctx.Err() != nil {
		return
	}
	w.delay = min(max(2*w.delay, minReconnectDelay), rules.MaxReconnectDelay)
	t.metrics.failures.WithLabelValues(status.Code(err).String()).Inc()
	if key := troubleKey(err); !w.logged[key] {
		if w.logged == nil || len(w.logged) >= maxLoggedTroubles {
			w.logged = map[string]bool{}
		}
		w.logged[key], t.quiet = true, false
		t.log.Warn(what+"; retrying", "writer", w.address, "code", status.Code(err).String(),
			"cause", status.Convert(err).Message(), "cure", cure(err))
	}
}

// jitter shortens a delay by up to a half.
func jitter(delay time.Duration) time.Duration {
	return delay - rand.N(delay/2+1)
}
