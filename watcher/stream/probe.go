package stream

import (
	"context"
	"iter"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/watcher/internal/dial"
)

// probeTimeout is as long as a Hello may go unanswered.
const probeTimeout = 4 * time.Second

// Reaches reports whether a writer answers that is in contact with Consul, in the
// cluster's datacenter. It disturbs no stream, and may be called with or without Run.
func (c *Client) Reaches(ctx context.Context, hello *rollcallv1.Hello) bool {
	home := c.datacenters.settle(hello.GetDatacenter())
	for _, answer := range c.probeAll(ctx, hello, nil) {
		if name := answer.GetDatacenter(); home == "" || name == "" || name == home {
			return true
		}
	}
	return false
}

// probeAll probes every writer at once, and yields the address and answer of
// those that could take a stream, the quickest first. failed, unless nil, hears of the rest.
func (c *Client) probeAll(ctx context.Context, hello *rollcallv1.Hello, failed func(address string, err error)) iter.Seq2[string, *rollcallv1.ProbeResponse] {
	type result struct {
		address string
		answer  *rollcallv1.ProbeResponse
		err     error
	}
	return func(yield func(string, *rollcallv1.ProbeResponse) bool) {
		var probes sync.WaitGroup
		defer probes.Wait()
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		results := make(chan result, len(c.config.Writers))
		for _, address := range c.config.Writers {
			probes.Go(func() {
				answer, err := c.probe(ctx, address, hello.GetClusterId())
				c.datacenters.note(address, answer.GetDatacenter())
				results <- result{address, answer, err}
			})
		}
		for range c.config.Writers {
			r := <-results
			if r.err == nil && !yield(r.address, r.answer) {
				return
			}
			if r.err != nil && failed != nil {
				failed(r.address, r.err)
			}
		}
	}
}

// probe gives an empty answer for a writer that is too old to be probed.
func (c *Client) probe(ctx context.Context, address, clusterID string) (*rollcallv1.ProbeResponse, error) {
	conn, err := grpc.NewClient(address, append(dial.Options(), c.config.DialOptions...)...)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	answer, err := rollcallv1.NewSyncServiceClient(conn).Probe(ctx, &rollcallv1.ProbeRequest{ClusterId: clusterID})
	if status.Code(err) == codes.Unimplemented {
		return &rollcallv1.ProbeResponse{}, nil
	}
	if status.Code(err) == codes.DeadlineExceeded {
		return nil, errSilent
	}
	return answer, err
}
