package watcher

import (
	"fmt"
	"strings"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/watcher/internal/mirror"
	"github.com/rollcall/rollcall/watcher/internal/translate"
)

// withFrozen adds to a snapshot's Services an entry for each frozen namespace. Without
// it the snapshot would remove that namespace's instances.
func withFrozen(m *mirror.Mirror, services []string) []string {
	for _, namespace := range m.Frozen() {
		services = append(services, rules.WholeNamespace(namespace))
	}
	return services
}

// describeFrozen returns the refusal of a namespace, or nil if it may be read.
func describeFrozen(m *mirror.Mirror, namespace string) *rollcallv1.ServiceUpdate {
	denied := m.Denied(namespace)
	if denied == nil {
		return nil
	}
	reason := fmt.Sprintf("the namespace is frozen, and its instances stay as they are: %v; "+
		"grant that, or take the namespace out of --allow-k8s-namespace, which removes its instances", denied)
	return &rollcallv1.ServiceUpdate{
		Service: rules.WholeNamespace(namespace), State: &rollcallv1.ServiceUpdate_Refusal{Refusal: &rollcallv1.Refusal{Reason: reason}},
	}
}

// unreadError says why a name that Explain has not found may exist all the same, or is nil.
func (w *Watcher) unreadError(name string) error {
	suspects := w.mirror.Frozen()
	if namespace, _, qualified := strings.Cut(name, "/"); qualified {
		if flag := translate.FlagExcluding(w.config.Options, namespace); flag != "" && w.mirror.Namespaced() {
			return fmt.Errorf("%s is not synced, and was not read: %s", name, flag)
		}
		suspects = []string{namespace}
	}
	for _, namespace := range suspects {
		if denied := w.mirror.Denied(namespace); denied != nil {
			return fmt.Errorf("cannot tell whether the namespace %s has %q: %w; a watcher without that right leaves the namespace's instances as they are",
				namespace, name, denied)
		}
	}
	return nil
}
