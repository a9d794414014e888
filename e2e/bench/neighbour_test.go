package bench

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"
)

// every starts work on each tick, whether or not the last has ended. stop waits for all of it.
func every(interval time.Duration, work func(n int)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		ticks := time.Tick(interval)
		for n := 0; ctx.Err() == nil; n++ {
			running.Go(func() { work(n) })
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// kvWritesDuring times another client's writes while work runs. They are sent by the clock:
// a client that waited for each answer would take the fewest samples when Consul is slowest.
func (d *datacenter) kvWritesDuring(work func()) (waits samples) {
	var mu sync.Mutex
	defer every(100*time.Millisecond, func(n int) {
		start := time.Now()
		if _, err := d.Client.KV().Put(&api.KVPair{Key: "neighbour", Value: encode(n)}, nil); err != nil {
			d.b.Errorf("another client's KV write: %v", err)
		}
		mu.Lock()
		defer mu.Unlock()
		waits.add(time.Since(start))
	})()
	work()
	return
}

// register adds an instance as another client would. It may be called from any goroutine.
func (d *datacenter) register(in instance) {
	if _, err := d.Client.Raw().Write("/v1/catalog/register", in, nil, nil); err != nil {
		d.b.Error(err)
	}
}

// registerUnrelated registers ten instances a second, on nodes and under a name that no cluster uses.
func (d *datacenter) registerUnrelated() (stop func()) {
	return every(100*time.Millisecond, func(n int) { d.register(newInstance("unrelated", n)) })
}
