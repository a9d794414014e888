package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

const (
	churnedServices = 4
	// anchors is how many pods of each Service never change.
	anchors     = 3
	maxChurning = 12
)

// churn starts, stops and flips the pods of one cluster's Services without end.
// Every cluster has Services of the same names, and pods of the same addresses.
type churn struct {
	cluster *cluster
	random  *rand.Rand
	pods    map[string][]discoveryv1.Endpoint
	started int
	changes int
	stop    func()
}

func churnedNames() (names []string) {
	for i := range churnedServices {
		names = append(names, fmt.Sprint("churned-", i))
	}
	return names
}

// newChurn creates the Services with just their anchors.
func newChurn(c *cluster, seed uint64) *churn {
	ch := &churn{cluster: c, random: rand.New(rand.NewPCG(seed, 0)), pods: map[string][]discoveryv1.Endpoint{}}
	for _, name := range churnedNames() {
		ch.pods[name] = kube.Pods(0, anchors)
		c.apply(kube.Service(name), kube.Slice(name, ch.pods[name]...))
	}
	return ch
}

func (ch *churn) start() {
	t := ch.cluster.world.t
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for names := churnedNames(); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			name := names[ch.random.IntN(len(names))]
			ch.pods[name] = ch.change(ch.pods[name])
			// The API server may be down. Then stop, or a later change, catches up.
			if ch.cluster.Apply(t.Context(), ch.cluster.namespace, kube.Slice(name, ch.pods[name]...)) == nil {
				ch.changes++
			}
		}
	})
	t.Cleanup(running.Wait)
	ch.stop = func() {
		cancel()
		running.Wait()
		for name, pods := range ch.pods {
			ch.cluster.apply(kube.Slice(name, pods...))
		}
	}
}

func (ch *churn) change(pods []discoveryv1.Endpoint) []discoveryv1.Endpoint {
	i := anchors + ch.random.IntN(maxChurning)
	switch {
	case i >= len(pods):
		ch.started++
		return append(pods, kube.NotReady(kube.PodIP(anchors+ch.started%100000)))
	case ch.random.IntN(3) == 0:
		return slices.Delete(pods, i, i+1)
	default:
		pods[i].Conditions.Ready = new(!*pods[i].Conditions.Ready)
		return pods
	}
}

// wanted describes the instances that the pods call for, as describeChurned does.
func (ch *churn) wanted() (instances []string) {
	for name, pods := range ch.pods {
		for _, pod := range pods {
			status := "critical"
			if *pod.Conditions.Ready {
				status = "passing"
			}
			instances = append(instances, fmt.Sprintf("k8s-sync-%s %s %s:8080 %s", ch.cluster.id, name, pod.Addresses[0], status))
		}
	}
	return instances
}

// describeChurned describes the catalog, less the probes.
func (w *world) describeChurned() (instances []string) {
	for _, entry := range w.catalog() {
		if entry.Service.Service != "probe" {
			instances = append(instances, fmt.Sprintf("%s %s %s", entry.Node.Node, entry.Service.Service, describe(entry)))
		}
	}
	return instances
}
