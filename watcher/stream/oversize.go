package stream

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/backoff"
)

// measureEvery is how often a cluster that is too large is looked at again.
const measureEvery = time.Second

// oversizeBackoff is long because each attempt costs both sides a whole snapshot.
// It still has an end, because the writer's limit may have been raised.
var oversizeBackoff = backoff.Schedule{First: 10 * time.Second, Last: 2 * time.Minute}

// oversize is what is known of a cluster that writers refuse for its size.
type oversize struct {
	refusals int
	// size is the cluster's when the last wait ended.
	size int
}

// awaitRoom waits after a writer with the given limit has refused the cluster for
// its size: for the backoff, or until the cluster has shrunk enough for another try.
func (c *connector) awaitRoom(ctx context.Context, limit int) {
	c.oversize.refusals++
	ctx, cancel := context.WithTimeout(ctx, oversizeBackoff.Delay(c.oversize.refusals))
	defer cancel()
	c.backlog.open()
	defer c.backlog.close()

	var sizes census
	sizes.update(c.config.Source, work{snapshot: true})
	// The cluster may have shrunk since it was refused, so the earlier size counts too.
	target := worthRetryingAt(max(sizes.size(), c.oversize.size), limit)
	for sizes.size() > target && backoff.Sleep(ctx, measureEvery) {
		sizes.update(c.config.Source, c.backlog.take())
	}
	c.oversize.size = sizes.size()
}

// worthRetryingAt returns the size at which a cluster that was refused might be accepted.
func worthRetryingAt(refused, limit int) int {
	switch {
	case limit > 0 && refused > 2*limit:
		return 2 * limit
	case limit > 0 && refused > limit: // A writer of the first release refuses from here on.
		return limit
	}
	// The limit was one on bytes, which the writer does not tell.
	return refused*3/4 - 1
}

// census follows a cluster's size at the cost of only the Services that change.
type census struct {
	endpointsOf map[string]int
	endpoints   int
}

// size is the count that a writer compares with its limit.
func (c *census) size() int { return max(c.endpoints, len(c.endpointsOf)) }

func (c *census) update(source Source, w work) {
	if w.snapshot {
		*c = census{endpointsOf: map[string]int{}}
		w.services = source.Services()
	}
	for _, service := range w.services {
		update := source.Describe(service)
		c.endpoints += len(update.GetEndpoints()) - c.endpointsOf[service]
		if update == nil {
			delete(c.endpointsOf, service)
		} else {
			c.endpointsOf[service] = len(update.GetEndpoints())
		}
	}
}
