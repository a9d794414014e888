package bench

import (
	"context"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sync/errgroup"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

// The sizes of cluster, in instances.
const (
	small  = 1_000
	medium = 10_000
	large  = 100_000

	perService = 10
	namespace  = "bench"
)

// cluster is an API server with Services svc-0, svc-1, … of equally many endpoints.
type cluster struct {
	*kube.Cluster
	etcd      *kube.Etcd
	instances int
}

var clusters = map[[2]int]*cluster{}

// clusterOf returns a cluster whose Services have ten endpoints.
func clusterOf(b *testing.B, instances int) *cluster {
	return clusterOfServices(b, instances/perService, perService)
}

// clusterOfServices makes each size once.
func clusterOfServices(b *testing.B, services, endpointsEach int) *cluster {
	size := [2]int{services, endpointsEach}
	if c := clusters[size]; c != nil {
		return c
	}
	c := startCluster(b)
	c.instances, clusters[size] = services*endpointsEach, c
	check(b, inParallel(b, 8, services, func(ctx context.Context, n int) error {
		return c.Apply(ctx, namespace, kube.Service(serviceName(n), kube.Headless), slice(serviceName(n), n*endpointsEach, endpointsEach))
	}))
	return c
}

// startCluster returns a cluster without Services, which the caller must stop.
func startCluster(b *testing.B) *cluster {
	dir, err := os.MkdirTemp(sharedDir, "")
	check(b, err)
	c := &cluster{}
	c.etcd, err = kube.StartEtcd(b.Context(), dir)
	check(b, err)
	c.Cluster, err = kube.Start(b.Context(), dir, c.etcd)
	check(b, err)
	check(b, c.Apply(b.Context(), "", kube.Namespace(namespace)))
	return c
}

func (c *cluster) stop() {
	c.Kill()
	c.etcd.Kill()
}

func stopClusters() {
	for _, c := range clusters {
		c.stop()
	}
}

func serviceName(n int) string { return fmt.Sprint("svc-", n) }

// slice builds ready pods with all the fields that a real cluster sets.
func slice(service string, firstPod, pods int) *discoveryv1.EndpointSlice {
	endpoints := kube.Pods(firstPod, pods)
	for i := range endpoints {
		e, pod := &endpoints[i], firstPod+i
		e.NodeName, e.Zone = new(fmt.Sprint("node-", pod%500)), new(fmt.Sprint("zone-", pod%500%3))
		e.Conditions.Serving, e.Conditions.Terminating = new(true), new(false)
		e.TargetRef.Namespace, e.TargetRef.UID = namespace, "00000000-0000-4000-8000-000000000000"
	}
	return kube.Slice(service, endpoints...)
}

// update is one request, so that its return is the API server's answer.
func (c *cluster) update(ctx context.Context, s *discoveryv1.EndpointSlice) error {
	_, err := c.Client.DiscoveryV1().EndpointSlices(namespace).Update(ctx, s, metav1.UpdateOptions{})
	return err
}

// lend adds objects until the benchmark ends.
func (c *cluster) lend(b *testing.B, objects ...kube.Object) {
	check(b, c.Apply(b.Context(), namespace, objects...))
	b.Cleanup(func() { check(b, c.Delete(context.Background(), namespace, objects...)) })
}

func inParallel(b *testing.B, width, count int, work func(ctx context.Context, n int) error) error {
	group, ctx := errgroup.WithContext(b.Context())
	group.SetLimit(width)
	for n := range count {
		group.Go(func() error { return work(ctx, n) })
	}
	return group.Wait()
}
