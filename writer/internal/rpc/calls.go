package rpc

import (
	"context"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall/rollcall/internal/trust"
	"github.com/rollcall/rollcall/writer/internal/contain"
)

// callsPerCaller keeps one cluster or viewer from using up the writer's limit.
const callsPerCaller = 32

var errStopping = status.Error(codes.Unavailable, "the writer is stopping")

// calls bounds the streaming calls, and ends them when the writer stops.
type calls struct {
	limit   int
	working sync.WaitGroup
	closed  context.Context
	stop    context.CancelFunc

	mu       sync.Mutex
	open     int
	byCaller map[trust.Caller]int
}

func newCalls(limit int) *calls {
	c := &calls{limit: limit, byCaller: map[trust.Caller]int{}}
	c.closed, c.stop = context.WithCancel(context.Background())
	return c
}

// serve runs a streaming call, if the limits allow it, and returns its status.
func (h *Handlers) serve(ctx context.Context, handle func(context.Context) error) error {
	caller, err := trust.CallerOf(ctx)
	if err != nil {
		return err
	}
	if err := h.calls.enter(caller); err != nil {
		return err
	}
	defer h.calls.leave(caller)
	ctx, release := endWith(ctx, h.calls.closed, errStopping)
	defer release()
	return h.statusOf(ctx, handle(ctx))
}

func (c *calls) enter(caller trust.Caller) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed.Err() != nil:
		return errStopping
	case c.open >= c.limit:
		return status.Errorf(codes.ResourceExhausted, "the writer has its limit of %d streams; add a writer or raise --max-streams", c.limit)
	case caller.Role != trust.Admin && c.byCaller[caller] >= callsPerCaller:
		return status.Errorf(codes.ResourceExhausted, "%s has %d streams open on this writer, the limit for one caller; end some", caller, callsPerCaller)
	}
	c.open++
	c.byCaller[caller]++
	return nil
}

func (c *calls) leave(caller trust.Caller) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open--
	c.byCaller[caller]--
	if c.byCaller[caller] == 0 {
		delete(c.byCaller, caller)
	}
}

// work runs the part of a call that may write to Consul. A stopping writer waits
// for that part, and not for the rest, which a client can block by not reading.
func (c *calls) work(do func() error) <-chan error {
	done := make(chan error, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Err() != nil {
		done <- errStopping
	} else {
		c.working.Go(func() { done <- contain.Run(do) })
	}
	return done
}

// Close ends all streaming calls, refuses new ones, and waits for what may still write.
func (h *Handlers) Close() {
	h.calls.mu.Lock()
	h.calls.stop()
	h.calls.mu.Unlock()
	h.calls.working.Wait()
}

// endWith returns a context that also ends, for a cause, when another does.
func endWith(ctx, other context.Context, cause error) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(cause) })
	return ctx, func() { stop(); cancel(nil) }
}
