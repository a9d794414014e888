package watcher

import (
	"context"
	"maps"
	"slices"

	"github.com/rollcall/rollcall/internal/rules"
)

// WaitingPod is a pod whose readiness gate has not passed.
type WaitingPod struct {
	Name     string `json:"name"`
	WaitsFor string `json:"waitsFor"`
}

// explainWithGates reads the pods of a Service's namespace, and explains it with them.
func (w *Watcher) explainWithGates(ctx context.Context, key string) Explanation {
	namespace := rules.NamespaceOf(key)
	err := w.gates.Load(ctx, namespace)
	_, result := w.gates.Translate(key, nil)
	e := explanationOf(key, result)
	if err != nil {
		e.Warnings = append(e.Warnings, podsUnknown(err))
	}
	waiting := w.gates.Waiting(key)
	for _, name := range slices.Sorted(maps.Keys(waiting)) {
		e.Waiting = append(e.Waiting, WaitingPod{Name: name, WaitsFor: waiting[name]})
	}
	return e
}

func podsUnknown(cause error) string {
	return "which pods wait at their readiness gate is unknown: " + cause.Error()
}
