package e2e

import (
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

const registered corev1.PodConditionType = "rollcall/registered"

// controllers starts a kube-controller-manager. The cluster must be a private one.
func (c *cluster) controllers() {
	t := c.world.t
	t.Helper()
	controllers, err := c.StartControllers(t.Context())
	check(t, err)
	t.Cleanup(controllers.Kill)
}

// kubelet starts a stand-in, which ends with the test at the latest.
func (c *cluster) kubelet(k *kube.Kubelet) (stop func()) {
	t := c.world.t
	t.Helper()
	k.Cluster = c.Cluster
	end, err := k.Start(t.Context())
	check(t, err)
	stop = sync.OnceFunc(func() { check(t, end()) })
	t.Cleanup(stop)
	return stop
}

// gatedPod starts a pod that lists the gate, on the node that has the namespace's name.
// Its Service, of the same name, is left to the caller.
func (c *cluster) gatedPod(name string) {
	t := c.world.t
	t.Helper()
	_, err := c.Client.CoreV1().Pods(c.namespace).Create(t.Context(), kube.Pod(name, name, c.namespace, registered), metav1.CreateOptions{})
	check(t, err)
}

// gateIs is a condition: a pod's gate has passed for a reason or, with "", has not passed.
func (c *cluster) gateIs(name, reason string) func() error {
	return func() error {
		pod, err := c.Client.CoreV1().Pods(c.namespace).Get(c.world.t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if got := kube.Condition(pod, registered); got.Reason != reason {
			return fmt.Errorf("the gate of %s has the reason %q (%s), want %q", name, got.Reason, got.Message, reason)
		}
		return nil
	}
}

// podEvent is a condition: rollcall's one Event on a pod has the reason and a part of the message.
func (c *cluster) podEvent(name, reason, part string) func() error {
	return func() error {
		ours := metav1.ListOptions{FieldSelector: "source=rollcall,involvedObject.kind=Pod,involvedObject.name=" + name}
		list, err := c.Client.CoreV1().Events(c.namespace).List(c.world.t.Context(), ours)
		if err != nil {
			return err
		}
		if len(list.Items) != 1 || list.Items[0].Count != 1 || list.Items[0].Reason != reason || !containsAll(list.Items[0].Message, part) {
			return fmt.Errorf("the Events of pod %s are %v, want one %s with %q", name, list.Items, reason, part)
		}
		return nil
	}
}

// rightsToSync are what a watcher needs without gates.
func rightsToSync(more ...rbacv1.PolicyRule) []rbacv1.PolicyRule {
	return append(more, kube.Read("", "services", "nodes", "namespaces"), kube.Read("discovery.k8s.io", "endpointslices"))
}
