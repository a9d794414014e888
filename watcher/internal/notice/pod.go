package notice

import corev1 "k8s.io/api/core/v1"

// GatePassed reports that a pod's readiness gate has passed without Consul. That
// happens once to a pod, so nothing is remembered.
func (r *Reporter) GatePassed(pod *corev1.ObjectReference, reason, message string) {
	r.log.Warn("a pod's readiness gate has passed without Consul", "pod", pod.Namespace+"/"+pod.Name, "reason", reason, "cause", message)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.recorder.Event(pod, corev1.EventTypeWarning, reason, message)
}
