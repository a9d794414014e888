package bench

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

const (
	podStarts = 100
	mostAdded = 100 * time.Millisecond
)

// awaitSlice waits for an event that shows a slice whose endpoints are as wanted.
func awaitSlice(b *testing.B, events watch.Interface, wanted func([]discoveryv1.Endpoint) bool) {
	for timeout := time.After(patience); ; {
		select {
		case <-timeout:
			b.Fatal("the slice has not changed")
		case event := <-events.ResultChan():
			s, ok := event.Object.(*discoveryv1.EndpointSlice)
			if !ok {
				b.Fatalf("the watch ended with %v", event.Object)
			}
			if wanted(s.Endpoints) {
				return
			}
		}
	}
}

func BenchmarkReadinessGate(b *testing.B) {
	c, ctx := clusterOf(b, small), b.Context()
	controllers, err := c.StartControllers(ctx)
	check(b, err)
	defer controllers.Kill()
	stop, err := (&kube.Kubelet{Cluster: c.Cluster, Node: "gates", FirstIP: small}).Start(ctx)
	check(b, err)
	defer func() { check(b, stop()) }()
	c.lend(b, kube.Service("gated", kube.Selects("gated")))
	ofService, inNamespace := metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=gated"}, c.Client.DiscoveryV1().EndpointSlices(namespace)
	b.Cleanup(func() {
		check(b, inNamespace.DeleteCollection(context.Background(), metav1.DeleteOptions{}, ofService))
	})
	events, err := inNamespace.Watch(ctx, metav1.ListOptions{LabelSelector: ofService.LabelSelector, ResourceVersion: "0"})
	check(b, err)
	defer events.Stop()
	isEmpty := func(endpoints []discoveryv1.Endpoint) bool { return len(endpoints) == 0 }
	awaitSlice(b, events, isEmpty) // The controllers are up.
	d := newDeployment(b).start(c, "--readiness-gates")
	d.phase("changes")

	pods := c.Client.CoreV1().Pods(namespace)
	start := func(name string, gates ...corev1.PodConditionType) time.Duration {
		time.Sleep(rest)
		_, err := pods.Create(ctx, kube.Pod(name, "gated", "gates", gates...), metav1.CreateOptions{})
		check(b, err)
		took := timed(func() {
			awaitSlice(b, events, func(endpoints []discoveryv1.Endpoint) bool {
				return slices.ContainsFunc(endpoints, func(e discoveryv1.Endpoint) bool { return *e.Conditions.Ready })
			})
		})
		time.Sleep(rest)
		check(b, pods.Delete(ctx, name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
		awaitSlice(b, events, isEmpty)
		return took
	}
	var bare, gated samples
	for i := range podStarts {
		bare.add(start(fmt.Sprint("bare-", i)))
		gated.add(start(fmt.Sprint("gated-", i), "rollcall/registered"))
	}
	for _, row := range []struct {
		work       string
		percentile int
	}{{"What a readiness gate adds to a pod's start, median", 50}, {"The same, p99", 99}} {
		with, without := gated.percentile(row.percentile), bare.percentile(row.percentile)
		report(row.work, with-without <= mostAdded, short(mostAdded), "**%s**: %s, against %s without a gate", short(with-without), short(with), short(without))
	}
}
