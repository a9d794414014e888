package bench

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// view is what one importer has of its names.
type view struct {
	world *world
	// cluster's own instances are not imported.
	cluster string
	names   []string
	// lost counts the live pods that went missing.
	lost atomic.Int64

	mu sync.Mutex
	// pods are by name, and then by whatever the importer knows them by.
	pods map[string]map[string]pod
}

func (w *world) newView(cluster string, names []string) *view {
	return &view{world: w, cluster: cluster, names: names, pods: map[string]map[string]pod{}}
}

// replace takes in all the pods of a name.
func (v *view) replace(name string, pods map[string]pod) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for key, p := range v.pods[name] {
		if _, stays := pods[key]; !stays {
			v.noteGone(p)
		}
	}
	v.pods[name] = pods
}

func (v *view) noteGone(p pod) {
	if _, retired := v.world.retired.Load(p.address); !retired {
		v.lost.Add(1)
	}
}

// differs returns the first way in which the view is not the truth, or nil.
func (v *view) differs(t truth) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	has := map[pod]bool{}
	for _, name := range v.names {
		clear(has)
		for _, p := range v.pods[name] {
			has[p] = true
		}
		wanted := 0
		for _, e := range t[name] {
			if e.cluster == v.cluster {
				continue
			}
			wanted++
			if !has[e.pod] {
				return fmt.Errorf("the import of %s by %q lacks %+v", name, v.cluster, e)
			}
		}
		if got := len(v.pods[name]); got != wanted {
			return fmt.Errorf("the import of %s by %q has %d endpoints, not %d", name, v.cluster, got, wanted)
		}
	}
	return nil
}

// importedSlices follows the timed importer's slices, as kube-proxy would. A name fits in one slice.
type importedSlices struct {
	*view
	// latest has each name's slice.
	latest sync.Map
	// awaited has a channel for each pod whose arrival is timed.
	awaited sync.Map
}

func importService(name string) string { return importPrefix + name }

const importPrefix = "from-"

// watchImports must be called before anything is imported.
func (c *cluster) watchImports(b *testing.B, v *view) *importedSlices {
	client, s := c.Client.DiscoveryV1().EndpointSlices(namespace), &importedSlices{view: v}
	const imported = "rollcall/cluster"
	list, err := client.List(b.Context(), metav1.ListOptions{LabelSelector: imported})
	check(b, err)
	w, err := watchtools.NewRetryWatcherWithContext(b.Context(), list.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = imported
			return client.Watch(ctx, options)
		},
	})
	check(b, err)
	go func() {
		for event := range w.ResultChan() {
			if slice, ok := event.Object.(*discoveryv1.EndpointSlice); ok {
				s.note(slice, event.Type == watch.Deleted)
			}
		}
	}()
	return s
}

func (s *importedSlices) note(slice *discoveryv1.EndpointSlice, deleted bool) {
	now, name, pods := time.Now(), slice.Labels[discoveryv1.LabelServiceName][len(importPrefix):], map[string]pod{}
	if deleted {
		slice.Endpoints = nil
	}
	for _, e := range slice.Endpoints {
		p := pod{e.Addresses[0], *e.Conditions.Ready}
		pods[p.address] = p
		if arrived, ok := s.awaited.LoadAndDelete(p); ok {
			arrived.(chan time.Time) <- now
		}
	}
	s.latest.Store(name, slice)
	s.replace(name, pods)
}

// expect returns a channel that tells when a slice next shows a pod.
func (s *importedSlices) expect(p pod) <-chan time.Time {
	arrived := make(chan time.Time, 1)
	s.awaited.Store(p, arrived)
	return arrived
}

// stored is an instance in Consul.
type stored struct {
	exported
	name, node, id string
	createIndex    uint64
}

// catalog has all that the clusters export, by address.
type catalog map[string]stored

func (d *datacenter) readCatalog() catalog {
	var mu sync.Mutex
	all, nodes := catalog{}, d.syncNodes()
	check(d.b, inParallel(d.b, 4, len(nodes), func(_ context.Context, n int) error {
		var (
			checks []struct{ ServiceID, Status string }
			node   struct {
				Services []struct {
					ID, Service, Address string
					CreateIndex          uint64
					Meta                 struct {
						Cluster string `json:"rollcall-cluster"`
					}
				}
			}
		)
		_, ofServices := d.Client.Raw().Query("/v1/catalog/node-services/"+nodes[n], &node, nil)
		_, ofChecks := d.Client.Raw().Query("/v1/health/node/"+nodes[n], &checks, nil)
		if err := errors.Join(ofServices, ofChecks); err != nil {
			return err
		}
		statuses := map[string]string{}
		for _, c := range checks {
			statuses[c.ServiceID] = c.Status
		}
		mu.Lock()
		defer mu.Unlock()
		for _, s := range node.Services {
			status := statuses[s.ID]
			if _, twice := all[s.Address]; twice || status != api.HealthPassing && status != api.HealthCritical {
				return fmt.Errorf("instance %s is a duplicate (%v), or has the status %q", s.ID, twice, status)
			}
			all[s.Address] = stored{exported{pod{s.Address, status == api.HealthPassing}, s.Meta.Cluster}, s.Service, nodes[n], s.ID, s.CreateIndex}
		}
		return nil
	}))
	return all
}

// differs returns the first way in which the catalog is not the truth, or nil.
func (c catalog) differs(t truth) error {
	wanted := 0
	for name, pods := range t {
		wanted += len(pods)
		for _, e := range pods {
			if got := c[e.address]; got.exported != e || got.name != name {
				return fmt.Errorf("the catalog has %+v in place of %+v of %s", got, e, name)
			}
		}
	}
	if len(c) != wanted {
		return fmt.Errorf("the catalog has %d instances, not %d", len(c), wanted)
	}
	return nil
}

// recreatedSince counts the instances that were deleted and put back.
func (c catalog) recreatedSince(earlier catalog) (count int) {
	for address, was := range earlier {
		if is, stays := c[address]; stays && is.createIndex != was.createIndex {
			count++
		}
	}
	return count
}
