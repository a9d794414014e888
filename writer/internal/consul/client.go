// Package consul is the part of Consul's HTTP API that the writer uses. It
// bounds the requests in flight and names the right behind each ACL denial.
package consul

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/writer/internal/backoff"
)

const (
	requestTimeout  = 10 * time.Second
	nodeReadTimeout = time.Minute

	// Rate-limited requests are repeated this often before the caller hears of it.
	rateLimitAttempts = 5
)

var rateLimitBackoff = backoff.Schedule{First: 100 * time.Millisecond, Last: 2 * time.Second}

// Client is shared by all of a writer's clusters.
type Client struct {
	api *api.Client

	// Each kind of request queues in a lane of its own, so that long reads delay
	// no write. The widths add up to 30.
	writes, nodeReads, lookups, watches, sessions lane

	maxOps, maxBytes atomic.Int64
}

// New wraps a configured API client.
func New(client *api.Client) *Client {
	c := &Client{
		api:       client,
		writes:    lane{semaphore.NewWeighted(12), requestTimeout},
		nodeReads: lane{semaphore.NewWeighted(8), nodeReadTimeout},
		lookups:   lane{semaphore.NewWeighted(8), requestTimeout},
		watches:   lane{semaphore.NewWeighted(1), MaxWait + requestTimeout},
		sessions:  lane{semaphore.NewWeighted(1), SessionTTL / 2},
	}
	c.maxOps.Store(newMaxOps)
	c.maxBytes.Store(defaultMaxBytes)
	return c
}

// lane admits a bounded number of requests, in order of arrival. That order is
// what keeps one busy cluster from starving the others.
type lane struct {
	slots   *semaphore.Weighted
	timeout time.Duration
}

// do runs a request. Its timeout starts when it leaves the queue.
func (l lane) do(ctx context.Context, request func(context.Context) error) error {
	if err := l.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.slots.Release(1)
	for attempt := 1; ; attempt++ {
		bounded, cancel := context.WithTimeout(ctx, l.timeout)
		err := request(bounded)
		cancel()
		if statusOf(err) != http.StatusTooManyRequests || attempt == rateLimitAttempts ||
			!backoff.Sleep(ctx, rateLimitBackoff.Delay(attempt)) {
			return err
		}
	}
}

// query reads from the leader, whatever consistency the agent defaults to.
func (c *Client) query(ctx context.Context, l lane, path string, options api.QueryOptions, out any) (meta *api.QueryMeta, err error) {
	options.RequireConsistent = true
	err = l.do(ctx, func(ctx context.Context) error {
		meta, err = c.api.Raw().Query(path, out, options.WithContext(ctx))
		return err
	})
	return meta, err
}
