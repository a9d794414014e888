package gatekeeper

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/watcher/internal/gate"
)

type decision struct {
	pod gate.Pod
	gate.Verdict
}

// decideWaiting gives a verdict for each of a namespace's waiting pods.
func (k *Keeper) decideWaiting(namespace string) []decision {
	pods := slices.DeleteFunc(k.pods.in(namespace), func(pod gate.Pod) bool { return !pod.Waiting() })
	if len(pods) == 0 {
		return nil
	}
	services, current := k.Mirror.InNamespace(namespace)
	return k.decide(pods, services, gate.Facts{Current: current, Committing: k.Stream.Committing(), Timeout: k.Timeout})
}

// decide gives a verdict for each of a namespace's pods whose gate has not passed.
// It translates each Service at most once.
func (k *Keeper) decide(pods []gate.Pod, byName map[string]*corev1.Service, facts gate.Facts) (decisions []decision) {
	services := slices.SortedFunc(maps.Values(byName), func(a, b *corev1.Service) int { return cmp.Compare(a.Name, b.Name) })
	backed := make([][]gate.Backed, len(pods))
	for _, service := range services {
		if !slices.ContainsFunc(pods, func(pod gate.Pod) bool { return pod.Backs(service) }) {
			continue
		}
		key := service.Namespace + "/" + service.Name
		found, export := k.export(key, pods, nil)
		// The Service may still exist: a change of rights empties the mirror.
		if found == nil {
			facts.Current = false
		}
		one := gate.Backed{Service: key, Export: export, Receipts: k.Stream.Receipts(key)}
		for i, pod := range pods {
			if pod.Backs(service) {
				backed[i] = append(backed[i], one)
			}
		}
	}
	facts.Now = time.Now()
	for i, pod := range pods {
		if pod.PassedAt.IsZero() {
			decisions = append(decisions, decision{pod, gate.Decide(pod, backed[i], facts)})
		}
	}
	return decisions
}

// Waiting says, by name, what a Service's pods whose gate has not passed wait for.
func (k *Keeper) Waiting(key string) map[string]string {
	service, waiting := k.Mirror.Service(key), map[string]string{}
	services, _ := k.Mirror.InNamespace(rules.NamespaceOf(key))
	for _, d := range k.decide(k.pods.in(rules.NamespaceOf(key)), services, gate.Facts{Current: true, Committing: true}) {
		if !d.pod.Backs(service) {
			continue
		}
		waiting[d.pod.Name] = d.Message
		if d.Reason != "" {
			waiting[d.pod.Name] = "a watcher with --readiness-gates, which will pass it: " + d.Message
		}
	}
	return waiting
}
