// Package gate makes every decision about readiness gates: which Services a pod backs,
// when it counts as ready for export, and when its gate passes. It is pure.
package gate

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Condition is the readiness gate that pods list.
const Condition corev1.PodConditionType = "rollcall/registered"

// Trust is how long a pod counts as ready once its gate has passed, or should have.
// Only a slice shows that a node has died: its pods keep ContainersReady.
const Trust = 30 * time.Second

// Pod is all that is kept of a pod that lists the gate. Its slices and maps are never modified.
type Pod struct {
	Namespace, Name string
	UID             types.UID
	Labels          map[string]string
	Node            string
	IPs             []netip.Addr
	// Lacks is the first condition other than the gate that keeps the pod unready, or "".
	Lacks corev1.PodConditionType
	Ready bool
	// PassedAt is when the gate passed, or zero.
	PassedAt time.Time

	// The rest is what this watcher remembers.

	// Ticket names the present wait, which began at Since. A receipt for an earlier
	// wait says nothing: the instances have been critical in between.
	Ticket uint64
	Since  time.Time
	// FailingSince is when the gate first could not be set, or zero.
	FailingSince time.Time
	// WasReady is set once Kubernetes has called the pod ready, and Shown has the names
	// of the Services whose slices have.
	WasReady bool
	Shown    []string
}

// Trim reports false for a pod that does not list the gate, or is terminating or done.
func Trim(pod *corev1.Pod) (_ Pod, gated bool) {
	listed := slices.Contains(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: Condition})
	if !listed || pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return Pod{}, false
	}
	trueSince := map[corev1.PodConditionType]time.Time{}
	for _, c := range pod.Status.Conditions {
		if c.Status == corev1.ConditionTrue {
			trueSince[c.Type] = cmp.Or(c.LastTransitionTime.Time, time.Unix(0, 0))
		}
	}
	p := Pod{
		Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Labels: pod.Labels, Node: pod.Spec.NodeName,
		Ready: !trueSince[corev1.PodReady].IsZero(), PassedAt: trueSince[Condition],
	}
	for _, ip := range pod.Status.PodIPs {
		if address, err := netip.ParseAddr(ip.IP); err == nil {
			p.IPs = append(p.IPs, address)
		}
	}
	for _, needed := range append([]corev1.PodReadinessGate{{ConditionType: corev1.ContainersReady}}, pod.Spec.ReadinessGates...) {
		if needed.ConditionType != Condition && trueSince[needed.ConditionType].IsZero() {
			p.Lacks = cmp.Or(p.Lacks, needed.ConditionType)
		}
	}
	return p, true
}

// After returns a freshly trimmed pod with what is remembered of its last state, which
// may be the zero Pod. If a wait begins, it gets the ticket, which must be a new one.
func (p Pod) After(last Pod, ticket uint64, now time.Time) Pod {
	if last.UID != p.UID {
		last = Pod{}
	}
	switch {
	case !p.PassedAt.IsZero():
		p.WasReady, p.Shown = last.WasReady || p.Ready, last.Shown
	case p.Waiting() && last.Ticket != 0 && slices.Equal(last.IPs, p.IPs):
		p.Ticket, p.Since, p.FailingSince = last.Ticket, last.Since, last.FailingSince
	case p.Waiting():
		p.Ticket, p.Since = ticket, now
	}
	return p
}

// ExportsLike reports whether two states of a pod make the same of its Services.
func (p Pod) ExportsLike(other Pod, now time.Time) bool {
	counts := p.CountsAsReady("", now)
	return counts == other.CountsAsReady("", now) &&
		(!counts || p.Ticket == other.Ticket && slices.Equal(p.IPs, other.IPs) && maps.Equal(p.Labels, other.Labels))
}

// Waiting reports whether only the gate keeps the pod unready.
func (p Pod) Waiting() bool { return p.PassedAt.IsZero() && p.Lacks == "" }

// Settled reports whether the gate passed so long ago that the pod can be forgotten.
// A time that is as far ahead comes from a wrong clock, and must not prolong the trust.
func (p Pod) Settled(now time.Time) bool {
	return !p.PassedAt.IsZero() && now.Sub(p.PassedAt).Abs() >= Trust
}

// Blocked reports whether the watcher has failed to set the gate for too long.
func (p Pod) Blocked(now time.Time) bool {
	return !p.FailingSince.IsZero() && now.Sub(p.FailingSince) >= Trust
}

// CountsAsReady reports whether the pod is exported as ready though the slices of the
// named Service say otherwise. Those wait for the gate, and the gate for Consul.
func (p Pod) CountsAsReady(service string, now time.Time) bool {
	if p.PassedAt.IsZero() {
		return p.Ticket != 0 && !p.Blocked(now)
	}
	lostReady := p.WasReady && !p.Ready
	return p.Lacks == "" && !lostReady && !p.Settled(now) && !slices.Contains(p.Shown, service)
}

// Backs reports whether Kubernetes puts the pod in a Service's slices. It asks the
// selector, since a slice that lacks the pod may only be late.
func (p Pod) Backs(service *corev1.Service) bool {
	if service.Namespace != p.Namespace || len(service.Spec.Selector) == 0 || service.Spec.Type == corev1.ServiceTypeExternalName {
		return false
	}
	for key, wanted := range service.Spec.Selector {
		if value, ok := p.Labels[key]; !ok || value != wanted {
			return false
		}
	}
	return true
}
