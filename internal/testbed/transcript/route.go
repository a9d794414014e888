package transcript

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"
)

// txnLatency gives each transaction an instant of its own. An ack that is sent
// before a commit therefore shows before it.
const txnLatency = 10 * time.Microsecond

// route is one writer's way to Consul, and the faults on it.
type route struct {
	writer string
	consul *datacenter

	down       atomic.Bool
	loseAnswer atomic.Bool // of the next transaction
	delayNext  atomic.Bool
	delayed    atomic.Pointer[[]byte]
}

func (r *route) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Body != nil {
		defer request.Body.Close()
	}
	if r.down.Load() {
		return nil, syscall.ECONNREFUSED
	}
	if request.URL.Path != txnPath {
		return r.consul.serve(r.writer, request)
	}
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	return r.transact(request.Context(), body)
}

func (r *route) transact(ctx context.Context, body []byte) (*http.Response, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	time.Sleep(txnLatency)
	delay := r.delayNext.Swap(false)
	if delay {
		r.delayed.Store(&body)
		r.consul.output.add(written, r.writer, r.writer+" txn is delayed on its way")
		return nil, r.awaitTimeout(ctx)
	}
	response, err := r.consul.transact(r.writer, body)
	lose := r.loseAnswer.Swap(false)
	if lose && err == nil {
		response.Body.Close()
		return nil, r.awaitTimeout(ctx)
	}
	return response, err
}

func (r *route) awaitTimeout(ctx context.Context) error {
	<-ctx.Done()
	r.consul.output.add(noticed, r.writer, r.writer+" stops waiting for the answer")
	return ctx.Err()
}

// lose-answer WRITER
func (w *world) loseAnswer(c *command) { w.writerNamed(c, c.word()).route.loseAnswer.Store(true) }

// delay-txn WRITER
func (w *world) delayTxn(c *command) { w.writerNamed(c, c.word()).route.delayNext.Store(true) }

// deliver-txn WRITER
func (w *world) deliverTxn(c *command) {
	r := w.writerNamed(c, c.word()).route
	body := r.delayed.Swap(nil)
	if body == nil {
		c.fail("no transaction is delayed")
		return
	}
	response, err := w.consul.transact(r.writer, *body)
	c.must(err)
	c.must(response.Body.Close())
}

// outage WRITER on|off
func (w *world) outage(c *command) { w.writerNamed(c, c.word()).route.down.Store(c.onOrOff()) }
