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
)

// probeTimeout is as long as a Hello may go unanswered.
const probeTimeout = silentIntervals * time.Second

// Reaches reports whether a writer that is in contact with Consul answers. It
// disturbs no stream, and may be called with or without Run.
func (c *Client) Reaches(ctx context.Context, hello *rollcallv1.Hello) bool {
	for range c.probeAll(ctx, hello) {
		return true
	}
	return false
}

// probeAll probes every writer at once, and yields the address and answer of
// those that could take a stream, the quickest first.
func (c *Client) probeAll(ctx context.Context, hello *rollcallv1.Hello) iter.Seq2[string, *rollcallv1.ProbeResponse] {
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
				results <- result{address, answer, err}
			})
		}
		for range c.config.Writers {
			if r := <-results; r.err == nil && !yield(r.address, r.answer) {
				return
			}
		}
	}
}

// probe gives an empty answer for a writer that is too old to be probed.
func (c *Client) probe(ctx context.Context, address, clusterID string) (*rollcallv1.ProbeResponse, error) {
	conn, err := grpc.NewClient(address, append(defaultDialOptions(), c.config.DialOptions...)...)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	answer, err := rollcallv1.NewSyncServiceClient(conn).Probe(ctx, &rollcallv1.ProbeRequest{ClusterId: clusterID})
	if status.Code(err) == codes.Unimplemented {
		return &rollcallv1.ProbeResponse{}, nil
	}
	return answer, err
}
