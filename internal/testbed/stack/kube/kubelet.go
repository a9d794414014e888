package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

const observeEvery = 20 * time.Millisecond

// Kubelet stands in for the kubelet of one node. A pod's containers are ready at once,
// and it ends as soon as it is deleted, with no preStop.
type Kubelet struct {
	Cluster *Cluster
	Node    string
	// FirstIP is the argument of PodIP for its first pod.
	FirstIP int
	// Observe, if set, gets the IPs of the running pods: after each event, and often in
	// between. No pod starts or ends during the call.
	Observe func(running []string)

	running map[types.UID]string
	started int
}

// Start makes the Node and runs its pods. stop ends that, leaves the pods as they are,
// and returns the first error. Call it once.
func (k *Kubelet) Start(ctx context.Context) (stop func() error, _ error) {
	if err := k.Cluster.Apply(ctx, "", Node(k.Node, "", "")); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	pods, err := k.Cluster.Client.CoreV1().Pods("").Watch(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + k.Node, ResourceVersion: "0"})
	if err != nil {
		cancel()
		return nil, err
	}
	k.running = map[types.UID]string{}
	done := make(chan error, 1)
	go func() {
		defer pods.Stop()
		err := k.run(ctx, pods.ResultChan())
		if ctx.Err() != nil {
			err = nil
		}
		done <- err
	}()
	return func() error { cancel(); return <-done }, nil
}

// Die has the node report for the first and last time, so that the controllers find it
// dead a second later. Stop the kubelet first.
func (k *Kubelet) Die(ctx context.Context) error {
	node := Node(k.Node, "", "")
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}}
	return k.Cluster.Apply(ctx, "", node)
}

func (k *Kubelet) run(ctx context.Context, events <-chan watch.Event) error {
	for {
		select {
		case <-time.After(observeEvery):
		case event := <-events:
			pod, ok := event.Object.(*corev1.Pod)
			if !ok {
				return fmt.Errorf("the watch of pods ended with %v", event.Object)
			}
			if err := k.sync(ctx, pod, event.Type == watch.Deleted); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
		if k.Observe != nil {
			k.Observe(slices.Sorted(maps.Values(k.running)))
		}
	}
}

func (k *Kubelet) sync(ctx context.Context, pod *corev1.Pod, gone bool) error {
	pods := k.Cluster.Client.CoreV1().Pods(pod.Namespace)
	if gone || pod.DeletionTimestamp != nil {
		delete(k.running, pod.UID)
		return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})
	}
	if k.running[pod.UID] == "" {
		k.running[pod.UID] = PodIP(k.FirstIP + k.started)
		k.started++
	}
	ready := corev1.ConditionTrue
	for _, gate := range pod.Spec.ReadinessGates {
		if Condition(pod, gate.ConditionType).Status != corev1.ConditionTrue {
			ready = corev1.ConditionFalse
		}
	}
	if Condition(pod, corev1.PodReady).Status == ready {
		return nil
	}
	ip := k.running[pod.UID]
	patch, err := json.Marshal(map[string]corev1.PodStatus{"status": {
		Phase: corev1.PodRunning, PodIP: ip, PodIPs: []corev1.PodIP{{IP: ip}},
		Conditions: []corev1.PodCondition{
			{Type: corev1.ContainersReady, Status: corev1.ConditionTrue, LastTransitionTime: pod.CreationTimestamp},
			{Type: corev1.PodReady, Status: ready, LastTransitionTime: metav1.Now()},
		},
	}})
	if err != nil {
		return err
	}
	_, err = pods.Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

// Condition returns one of a pod's conditions, or the zero value.
func Condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}
