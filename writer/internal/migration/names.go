package migration

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/keep"
)

// renamed warns if the cluster has instances and most would not keep their name.
func (e *examination) renamed() {
	existing := e.existingNames()
	lost, gained := maps.Clone(existing), map[string]bool{}
	maps.DeleteFunc(lost, func(name, _ string) bool { return e.tags[name] != "" })
	for _, service := range e.Want {
		if _, exists := existing[service.Name]; len(service.Wanted) > 0 && !exists {
			gained[service.Name] = true
		}
	}
	// Names set by annotation survive any flag, so it is enough that most are lost.
	if len(gained) == 0 || 2*len(lost) <= len(existing) {
		return
	}
	e.warn("These flags would rename services: %d of the %d names in Consul, such as %q, are not wanted, and %d new ones are, such as %q. "+
		"Check --consul-service-prefix and --add-k8s-namespace-suffix.",
		len(lost), len(existing), slices.Sorted(maps.Keys(lost))[0], len(gained), slices.Sorted(maps.Keys(gained))[0])
	if found, ok := e.namingOf(lost); ok {
		e.suggest("consul-service-prefix", found.prefix)
		e.suggest("add-k8s-namespace-suffix", strconv.FormatBool(found.suffix))
	}
}

// existingNames maps to a namespace each Consul name of the cluster's instances, and of consul-k8s's
// instances with the cluster's tag. It leaves out the names that a refusal keeps whatever the flags are.
func (e *examination) existingNames() map[string]string {
	existing := map[string]string{}
	for stored := range e.Before.All() {
		existing[stored.Name] = rules.NamespaceOf(stored.Service)
	}
	for _, tag := range slices.Compact(slices.Sorted(maps.Values(e.tags))) {
		for _, stored := range catalog.Sort(e.Hello.GetClusterId(), tag, e.Node, e.first).Adoptable {
			existing[stored.Name] = rules.NamespaceOf(stored.Service)
		}
	}
	for entry := range e.Kept.All() {
		if name := entry.Instance.Name; entry.Reason == keep.Refused && e.tags[name] == "" {
			delete(existing, name)
		}
	}
	return existing
}

// naming is a choice of the two naming flags.
type naming struct {
	prefix string
	suffix bool
}

// namingOf finds the flags under which the cluster's Services would have most of some Consul names.
func (e *examination) namingOf(names map[string]string) (_ naming, ok bool) {
	explains := map[naming]int{}
	for name, namespace := range names {
		bare, suffixed := strings.CutSuffix(name, "-"+namespace)
		for i := range len(name) {
			if e.Want[namespace+"/"+name[i:]] != nil {
				explains[naming{name[:i], false}]++
			}
			if suffixed && i < len(bare) && e.Want[namespace+"/"+bare[i:]] != nil {
				explains[naming{name[:i], true}]++
			}
		}
	}
	if len(explains) == 0 {
		return naming{}, false
	}
	best := slices.MinFunc(slices.Collect(maps.Keys(explains)), func(a, b naming) int {
		return cmp.Or(cmp.Compare(explains[b], explains[a]), cmp.Compare(len(a.prefix), len(b.prefix)),
			cmp.Compare(a.prefix, b.prefix), cmp.Compare(strconv.FormatBool(b.suffix), strconv.FormatBool(a.suffix)))
	})
	return best, 2*explains[best] > len(names)
}
