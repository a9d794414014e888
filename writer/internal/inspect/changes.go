package inspect

import (
	"strings"
	"sync"

	"google.golang.org/protobuf/types/known/timestamppb"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/plan"
)

// subscriberBuffer is how far a subscriber may fall behind before changes are skipped.
const subscriberBuffer = 4096

// Changes passes committed changes to those who watch them, and never waits for one.
type Changes struct {
	mu          sync.Mutex
	subscribers map[*subscriber]struct{}
}

type subscriber struct {
	cluster, service string
	changes          chan *rollcallv1.WatchChangesResponse
	skipped          uint64
}

func NewChanges() *Changes { return &Changes{subscribers: map[*subscriber]struct{}{}} }

// Subscribe returns the changes of a cluster and a Service from now on. An empty one matches all.
func (c *Changes) Subscribe(cluster, service string) (changes <-chan *rollcallv1.WatchChangesResponse, cancel func()) {
	sub := &subscriber{cluster: cluster, service: service, changes: make(chan *rollcallv1.WatchChangesResponse, subscriberBuffer)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.subscribers[sub] = struct{}{}
	return sub.changes, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.subscribers, sub)
	}
}

func (c *Changes) Publish(cluster string, changes []plan.Change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for sub := range c.subscribers {
		if sub.cluster != "" && sub.cluster != cluster {
			continue
		}
		for _, change := range changes {
			if !belongsTo(change.Subject(), sub.service) {
				continue
			}
			select {
			case sub.changes <- &rollcallv1.WatchChangesResponse{Time: timestamppb.Now(), Change: change.Proto(cluster), Skipped: sub.skipped}:
				sub.skipped = 0
			default:
				sub.skipped++
			}
		}
	}
}

// belongsTo matches "namespace/name" or a Consul name. An empty service matches all.
func belongsTo(stored *catalog.Stored, service string) bool {
	service = strings.TrimSpace(service)
	return service == "" || strings.EqualFold(stored.Service, service) || strings.EqualFold(stored.Name, service)
}
