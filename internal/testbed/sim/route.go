package sim

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/rollcall/rollcall/internal/testbed/sim/oracle"
)

// latency is the most that a healthy request takes, each way.
const latency = 2 * time.Millisecond

// fate is what becomes of a request to Consul. The zero value is success.
type fate struct {
	// lost requests never arrive. Others are held on the way there and back.
	lost        bool
	there, back time.Duration
	// status, if set, is the answer at once, whatever Consul does with the request.
	status int
	// healed ends the delays, also one that would begin only later.
	healed spell
}

// mishaps decide the fate of requests.
type mishaps func(request) fate

type request struct {
	*http.Request
	body []byte
}

func (r request) isTxn() bool { return r.URL.Path == "/v1/txn" }

func (r request) isRead() bool { return r.Method == http.MethodGet }

// route is the http.RoundTripper of one process.
type route struct {
	site    *site
	process *process
}

type reply struct {
	*http.Response
	err error
}

func (r route) RoundTrip(original *http.Request) (*http.Response, error) {
	req := request{Request: original}
	if original.Body != nil {
		req.body, _ = io.ReadAll(original.Body) // it is in memory
		_ = original.Body.Close()
	}
	if err := original.Context().Err(); err != nil {
		return nil, err
	}
	// A request that was made before a pause leaves after it, even past its deadline.
	origin := oracle.Origin{Writer: r.site.name, Index: r.site.world.consul.Index(), Sent: time.Now()}
	if err := r.process.awake(); err != nil {
		return nil, err
	}
	answer := r.send(req, origin)
	if err := r.process.awake(); err != nil {
		return nil, err
	}
	return answer.Response, answer.err
}

func (r route) send(req request, origin oracle.Origin) reply {
	var f fate
	if decide, s := r.site.mishaps.get(); s != nil {
		f = decide(req)
		f.healed = r.site.world.untilHealed()
	}
	replies := make(chan reply, 1)
	if !f.lost {
		r.site.world.running.Go(func() { replies <- r.deliver(req, origin, f) })
	}
	if f.lost || f.status != 0 {
		time.Sleep(latency)
		return failure(f.status)
	}
	select {
	case answer := <-replies:
		return answer
	case <-req.Context().Done():
		return reply{err: req.Context().Err()}
	}
}

// deliver carries out a write even if its sender has given up.
func (r route) deliver(req request, origin oracle.Origin, f fate) reply {
	w, ctx := r.site.world, req.Context()
	if !req.isRead() {
		ctx = context.WithoutCancel(ctx)
	}
	arrived := req.WithContext(oracle.From(ctx, origin))
	arrived.Body = io.NopCloser(bytes.NewReader(req.body))
	w.travel(f.there, f.healed)
	response, err := w.consul.RoundTrip(arrived) //nolint:bodyclose // the sender closes it, and it is in memory
	w.travel(f.back, f.healed)
	return reply{response, err}
}

func (w *world) travel(delay time.Duration, healed spell) {
	select {
	case <-time.After(delay):
	case <-healed:
	}
	time.Sleep(w.dice.upTo(latency))
}

func failure(status int) reply {
	if status == 0 {
		return reply{err: syscall.ECONNREFUSED}
	}
	return reply{Response: &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(http.StatusText(status)))}}
}
