package gate

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

const podIP, ticket = "192.0.2.1", 7

// podWith builds the pod of kube.Ready(podIP), with conditions that have been true since the epoch.
func podWith(conditions ...corev1.PodConditionType) *corev1.Pod {
	pod := kube.Pod(kube.Ready(podIP).TargetRef.Name, "web", "node", Condition)
	pod.UID, pod.Status.PodIPs = "uid", []corev1.PodIP{{IP: podIP}}
	for _, kind := range conditions {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(epoch)})
	}
	return pod
}

// seen returns what is known of a pod after a series of its states. The first gets ticket.
func seen(t *testing.T, states ...*corev1.Pod) (last Pod) {
	t.Helper()
	for i, state := range states {
		pod, gated := Trim(state)
		if !gated {
			t.Fatal("the pod is not gated")
		}
		last = pod.After(last, ticket+uint64(i), epoch)
	}
	return last
}

func waitingPod(t *testing.T) Pod { return seen(t, podWith(corev1.ContainersReady)) }

func web(options ...kube.ServiceOption) *corev1.Service {
	return kube.Service("web", append(options, kube.Selects("web"))...)
}

func sliceOf(endpoints ...discoveryv1.Endpoint) []*discoveryv1.EndpointSlice {
	return []*discoveryv1.EndpointSlice{kube.Slice("web", endpoints...)}
}
