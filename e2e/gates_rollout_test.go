package e2e

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

// servesALivePod fails unless a passing instance of web is one of the running pods.
func (w *world) servesALivePod(running []string) error {
	passing, _, err := w.consul.Client.Health().Service("web", "", true, consistent())
	if err == nil && !slices.ContainsFunc(passing, func(e *api.ServiceEntry) bool { return slices.Contains(running, e.Service.Address) }) {
		return fmt.Errorf("none of Consul's %d passing instances is among the running pods, %q", len(passing), running)
	}
	return err
}

// podsAre is a condition: the namespace has exactly these pods, each as "IP Ready=STATUS".
func (c *cluster) podsAre(want ...string) func() error {
	return func() error {
		pods, err := c.Client.CoreV1().Pods(c.namespace).List(c.world.t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		var got []string
		for _, pod := range pods.Items {
			got = append(got, fmt.Sprintf("%s Ready=%s", pod.Status.PodIP, kube.Condition(&pod, corev1.PodReady).Status))
		}
		return sameSet("pods", want, got)
	}
}

// With one replica and no preStop, a gate that passed a moment early would leave a gap.
func TestARolloutCannotOutrunConsul(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	writer, c := w.writer(), w.privateCluster("a")
	c.controllers()
	var watching atomic.Bool
	var looks atomic.Int32
	kubelet := &kube.Kubelet{Node: "node", FirstIP: 1, Observe: func(running []string) {
		if !watching.Load() {
			return
		}
		looks.Add(1)
		if err := w.servesALivePod(running); err != nil {
			t.Error(err)
			watching.Store(false)
		}
	}}
	stopKubelet := c.kubelet(kubelet)
	watcher := c.watcher(writer.Address, "--readiness-gates")

	deployments := c.Client.AppsV1().Deployments(c.namespace)
	c.apply(kube.Service("web", kube.Selects("web")))
	_, err := deployments.Create(t.Context(), kube.Deployment(kube.Pod("web", "web", "node", registered), 1), metav1.CreateOptions{})
	check(t, err)
	roll := func(version int) {
		patch := fmt.Appendf(nil, `{"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "app:%d"}]}}}}`, version)
		_, err := deployments.Patch(t.Context(), "web", types.StrategicMergePatchType, patch, metav1.PatchOptions{})
		check(t, err)
	}
	awaitOnly := func(pod int) {
		t.Helper()
		eventually(t, c.podsAre(kube.PodIP(pod)+" Ready=True"))
		w.await("web", kube.PodIP(pod)+":8080 passing")
	}
	awaitOnly(1)
	watching.Store(true)

	t.Log("With the writer stopped, the rollout waits.")
	writer.stop()
	roll(2)
	waits := c.podsAre("198.18.0.1 Ready=True", "198.18.0.2 Ready=False")
	eventually(t, waits)
	throughout(t, 3*time.Second, waits)
	eventually(t, watcher.counts("rollcall_watcher_gate_waiting_pods", 1))
	eventually(t, watcher.counts("rollcall_watcher_gate_longest_wait_seconds", 2))
	w.run(append([]string{"explain", "web", "--readiness-gates"}, c.flags()...)...).
		exits(t, 0, "These pods wait at their readiness gate", "Consul to have its instances of "+c.namespace+"/web as passing")

	t.Log("It goes on when the writer is back, and so do further ones.")
	writer.restart()
	awaitOnly(2)
	const last = 6
	for version := 3; version <= last; version++ {
		roll(version)
		awaitOnly(version)
	}
	watching.Store(false)
	t.Logf("Consul was compared with the running pods %d times.", looks.Load())
	if passes := watcher.metric("rollcall_watcher_gate_passes_total", `reason="Registered"`); passes != last {
		t.Errorf("%v gates passed for being registered, want %d", passes, last)
	}

	t.Log("The pod of a dead node turns critical, without waiting out the 30 s after its gate.")
	stopKubelet()
	check(t, kubelet.Die(t.Context()))
	eventually(t, c.podsAre(kube.PodIP(last)+" Ready=False"))
	within(t, 15*time.Second, w.has("web", kube.PodIP(last)+":8080 critical"))
}
