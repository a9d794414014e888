package bench

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
	"github.com/rollcall/rollcall/watcher/stream"
)

const fleet, servicesEach = 500, 20

// generated is a cluster without an API server.
type generated struct{}

func (generated) Current() bool { return true }

func (generated) Services() (names []string) {
	for n := range servicesEach {
		names = append(names, namespace+"/"+serviceName(n))
	}
	return names
}

func (generated) Describe(service string) *rollcallv1.ServiceUpdate {
	definition := &rollcallv1.Definition{ConsulName: strings.TrimPrefix(service, namespace+"/"), Tags: []string{"k8s"}}
	update := &rollcallv1.ServiceUpdate{Service: service, State: &rollcallv1.ServiceUpdate_Definition{Definition: definition}}
	for n := range perService {
		update.Endpoints = append(update.Endpoints, &rollcallv1.Endpoint{
			Address: kube.PodIP(n), Port: 8080, Ready: true, NodeName: "node-1", Zone: "zone-1", RefKind: "Pod", RefName: fmt.Sprint("pod-", n),
		})
	}
	return update
}

// syncCounter counts acked first snapshots in the stream clients' log.
type syncCounter struct{ atomic.Int64 }

func (c *syncCounter) Write(line []byte) (int, error) {
	c.Add(int64(bytes.Count(line, []byte(inSync))))
	return len(line), nil
}

func (c *syncCounter) await(count int64) {
	for start := time.Now(); c.Load() < count && time.Since(start) < patience; {
		time.Sleep(10 * time.Millisecond)
	}
}

func BenchmarkFleet(b *testing.B) {
	d := newDeployment(b)
	d.startWriter()
	var (
		clients sync.WaitGroup
		syncs   syncCounter
	)
	defer clients.Wait()
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	for n := range fleet {
		client := stream.New(stream.Config{
			Source: generated{}, Writers: []string{d.writer.Address}, Logger: slog.New(slog.NewTextHandler(&syncs, nil)),
			DialOptions: []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())},
		})
		clients.Go(func() {
			client.Run(ctx, &rollcallv1.Hello{ClusterId: fmt.Sprint("c", n), ClusterUid: fmt.Sprint("uid-", n)})
		})
	}
	cold := timed(func() { syncs.await(fleet) })
	if got := len(d.instances()); got != fleet*servicesEach*perService {
		b.Fatalf("Consul has %d instances", got)
	}
	report("Cold start, 500 clusters of 200 instances", syncs.Load() == fleet, "all acked", "%d acked in %s", syncs.Load(), short(cold))

	written, peak := d.catalogIndexes(), peakMB(b, d.writer.Process)
	syncs.Store(0)
	took := timed(func() {
		check(b, d.writer.Restart())
		syncs.await(fleet)
	})
	wait := d.profile("fleet", 30)
	time.Sleep(rules.DefaultLeaseTTL + 2*rules.MaxReconnectDelay) // until a lease that was lost would show
	wait()
	stale, rewritten := strings.Count(d.writer.Log(), "cluster is stale"), d.catalogIndexes() != written
	report("All reconnect after SIGKILL of their writer", syncs.Load() == fleet && !rewritten && stale == 0, "all acked, no write, no lease lost",
		"%d acked in %s; catalog written: %v; %d leases lost", syncs.Load(), short(took), rewritten, stale)
	peak = max(peak, peakMB(b, d.writer.Process))
	report("Peak memory, 100,000 instances in 500 clusters", peak <= 400, "400 MB", "writer %d MB", peak)
}
