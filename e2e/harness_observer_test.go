package e2e

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"
)

// observer follows services with blocking queries, as a consumer does.
type observer struct {
	world   *world
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	views  int
	faults []string
}

// observe fails the test if, before its end or stop, an instance that the
// services have now is ever missing, without a check that it had, or created anew.
func (w *world) observe(services ...string) *observer {
	w.t.Helper()
	return w.observeWith(func(service string) func([]*api.ServiceEntry) error {
		baseline := catalog{}.add(w.instances(service))
		if len(baseline) == 0 {
			w.t.Fatalf("%s has no instance to observe", service)
		}
		return baseline.keptIn
	}, services...)
}

// observeWith fails the test if a service's judge objects to any view of it. It
// returns once each service has been seen, so that what follows is observed.
func (w *world) observeWith(judgeOf func(service string) func([]*api.ServiceEntry) error, services ...string) *observer {
	w.t.Helper()
	ctx, cancel := context.WithCancel(w.t.Context())
	o := &observer{world: w, cancel: cancel}
	w.t.Cleanup(func() { o.stop() })
	for _, service := range services {
		judge, seen := judgeOf(service), make(chan struct{})
		markSeen := sync.OnceFunc(func() { close(seen) })
		o.running.Go(func() {
			o.follow(ctx, service, func(entries []*api.ServiceEntry) error {
				defer markSeen()
				return judge(entries)
			})
		})
		select {
		case <-seen:
		case <-time.After(patience):
			w.t.Fatalf("the observer cannot read %s", service)
		}
	}
	return o
}

func (c catalog) keptIn(entries []*api.ServiceEntry) error {
	view := catalog{}.add(entries)
	for key, was := range c {
		switch is := view[key]; {
		case is == nil:
			return fmt.Errorf("%s is missing", key)
		case is.Service.CreateIndex != was.Service.CreateIndex:
			return fmt.Errorf("%s has CreateIndex %d, not %d", key, is.Service.CreateIndex, was.Service.CreateIndex)
		case len(is.Checks) < len(was.Checks):
			return fmt.Errorf("%s has lost its check", key)
		}
	}
	return nil
}

// emptyStore is the index of an answer from a store that holds nothing. Newer
// Consul can answer a blocking health query from a server that has just restarted
// and is yet to replay its log, though the query asks for consistency.
const emptyStore = 1

// follow moves to the next server after an error, or an answer from an empty store.
func (o *observer) follow(ctx context.Context, service string, judge func([]*api.ServiceEntry) error) {
	servers := o.world.consul.Servers
	var index uint64
	for failures := 0; ctx.Err() == nil; {
		query := &api.QueryOptions{RequireConsistent: true, WaitIndex: index, WaitTime: 2 * time.Second}
		entries, meta, err := servers[failures%len(servers)].Client.Health().Service(service, "", false, query.WithContext(ctx))
		if err != nil || meta.LastIndex == emptyStore {
			failures, index = failures+1, 0
			time.Sleep(50 * time.Millisecond)
			continue
		}
		index = meta.LastIndex
		o.record(index, judge(entries))
	}
}

func (o *observer) record(index uint64, fault error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.views++
	if fault != nil {
		o.faults = append(o.faults, fmt.Sprintf("%s, index %d: %v", time.Now().Format("15:04:05.000"), index, fault))
	}
}

// stop reports the faults, and returns how many views were judged.
func (o *observer) stop() (views int) {
	o.cancel()
	o.running.Wait()
	if len(o.faults) > 0 {
		o.world.t.Errorf("a consumer saw %d faults, first at %s", len(o.faults), o.faults[0])
		o.faults = nil
	}
	return o.views
}
