package translate

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollcall/rollcall/internal/rules"
)

func (o Options) consulName(service *corev1.Service) string {
	if name, ok := annotation(service, annotationName); ok {
		return name
	}
	if o.NamespaceSuffix {
		return o.Prefix + service.Name + "-" + service.Namespace
	}
	return o.Prefix + service.Name
}

func checkName(name string) error {
	if !utf8.ValidString(name) {
		return fmt.Errorf("the Consul name %.40q is not UTF-8", name)
	}
	return rules.ConsulName(name)
}

// maxLabelBytes is the limit of DNS on one label.
const maxLabelBytes = 63

var notInLabels = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// warnIfHiddenFromDNS warns of a Consul name that only the HTTP API can be relied on to find.
func (t *translation) warnIfHiddenFromDNS(name string) {
	var cause string
	switch odd := notInLabels.FindString(name); {
	case strings.Contains(name, "."):
		cause = "cannot find it, since it takes what is before a dot for a tag"
	case len(name) > maxLabelBytes:
		cause = fmt.Sprintf("cannot find it, since it has %d bytes and a label at most %d", len(name), maxLabelBytes)
	case odd != "":
		cause = fmt.Sprintf("may not find it, since host names have no %q", odd)
	default:
		return
	}
	t.warn("the Consul name %.80q is registered, but Consul's DNS %s; set the annotation %s to another", name, cause, annotationName)
}

func (t *translation) explainName() {
	if _, ok := annotation(t.Service, annotationName); ok {
		t.note("named %.80q by the annotation %s", t.ConsulName, annotationName)
		return
	}
	rule := "after the Service"
	if t.Prefix != "" {
		rule += ", with --consul-service-prefix"
	}
	if t.NamespaceSuffix {
		rule += ", with --add-k8s-namespace-suffix"
	}
	t.note("named %.80q %s", t.ConsulName, rule)
}

// DerivedNames returns the Consul names that a synced Service gets without
// having asked for them. Two Services that have one in common share it by accident.
func (o Options) DerivedNames(service *corev1.Service) []string {
	t := translation{Options: o, Input: Input{Service: service}}
	_, chosen := annotation(service, annotationName)
	if selected, _ := t.selected(); chosen || !selected {
		return nil
	}
	t.ConsulName = o.consulName(service)
	names := []string{t.ConsulName}
	for _, p := range t.perPortChoices() {
		names = append(names, rules.PerPortName(t.ConsulName, p.suffix))
	}
	return names
}

// Namesakes returns the names that another Service, in any namespace, must have to share one of a Service's
// DerivedNames. A derived name is the prefix and a Service's name, and anything further follows a dash.
func Namesakes(o Options, service *corev1.Service) (names []string) {
	for _, derived := range o.DerivedNames(service) {
		parts := strings.Split(strings.TrimPrefix(derived, o.Prefix), "-")
		for i := range parts {
			names = append(names, strings.Join(parts[:i+1], "-"))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// MayHaveName reports whether HasName can hold for a Service, whatever its endpoints are.
func MayHaveName(o Options, service *corev1.Service, name string) bool {
	own := o.consulName(service)
	return strings.EqualFold(name, own) ||
		slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return strings.EqualFold(name, rules.PerPortName(own, p.Name)) })
}

func (t *translation) warnOfCollisions() {
	for _, name := range slices.Sorted(maps.Keys(t.NameCollisions)) {
		t.warn("the Consul name %q is shared with Service %s, so their instances merge; set the annotation %s to part them, or to confirm it",
			name, t.NameCollisions[name], annotationName)
	}
}

// HasName reports whether the result has, or would have, instances under a
// Consul name. Consul ignores letter case.
func (r Result) HasName(name string) bool {
	for _, e := range r.Update.GetEndpoints() {
		if e.GetPortName() != "" && strings.EqualFold(name, rules.PerPortName(r.ConsulName, e.GetPortName())) {
			return true
		}
	}
	return strings.EqualFold(name, r.ConsulName)
}
