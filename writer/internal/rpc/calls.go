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

	mu       sync.Mutex
	open     map[*context.CancelCauseFunc]struct{}
	byCaller map[trust.Caller]int
	closed   bool
}

func newCalls(limit int) *calls {
	return &calls{limit: limit, open: map[*context.CancelCauseFunc]struct{}{}, byCaller: map[trust.Caller]int{}}
}

// begin returns a call's context and the function that must be called at its end.
func (c *calls) begin(ctx context.Context) (context.Context, func(), error) {
	caller, err := trust.CallerOf(ctx)
	if err != nil {
		return nil, nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return nil, nil, errStopping
	case len(c.open) >= c.limit:
		return nil, nil, status.Errorf(codes.ResourceExhausted, "the writer has its limit of %d streams; add a writer or raise --max-streams", c.limit)
	case caller.Role != trust.Admin && c.byCaller[caller] >= callsPerCaller:
		return nil, nil, status.Errorf(codes.ResourceExhausted, "%s has %d streams open on this writer, the limit for one caller; end some", caller, callsPerCaller)
	}
	c.byCaller[caller]++
	ctx, cancel := context.WithCancelCause(ctx)
	c.open[&cancel] = struct{}{}
	return ctx, func() {
		cancel(nil)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.open, &cancel)
		c.byCaller[caller]--
		if c.byCaller[caller] == 0 {
			delete(c.byCaller, caller)
		}
	}, nil
}

// work runs the part of a call that may write to Consul. A stopping writer waits
// for that part, and not for the rest, which a client can block by not reading.
func (c *calls) work(do func() error) <-chan error {
	done := make(chan error, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		done <- errStopping
	} else {
		c.working.Go(func() { done <- contain.Run(do) })
	}
	return done
}

// close ends all calls and waits for their work.
func (c *calls) close() {
	c.mu.Lock()
	c.closed = true
	for cancel := range c.open {
		(*cancel)(errStopping)
	}
	c.mu.Unlock()
	c.working.Wait()
}
