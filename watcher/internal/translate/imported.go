package translate

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// The annotations of the other direction.
const (
	AnnotationImport     = ownPrefix + "import"
	AnnotationImportTags = ownPrefix + "import-tags"
	AnnotationImportWhen = ownPrefix + "import-when"
	// AnnotationConsulName is the watcher's own note, on what it makes from a Consul name.
	AnnotationConsulName = ownPrefix + "consul-name"
	// AnnotationSync is "false" on the Services that it makes.
	AnnotationSync = annotationSync
)

// Manager is the managed-by label of imported slices.
const Manager = "rollcall"

// Imports reports whether a Service, which may be nil, asks for endpoints from Consul.
func Imports(service *corev1.Service) bool {
	if service == nil {
		return false
	}
	_, ok := service.Annotations[AnnotationImport]
	return ok
}

// IsImported reports whether any watcher made a slice.
func IsImported(slice *discoveryv1.EndpointSlice) bool {
	return slice.Labels[discoveryv1.LabelManagedBy] == Manager
}

// leaveOutImports hides imported slices from the rest of the translation. Exported
// again, their endpoints would go round between clusters and never die.
func (t *translation) leaveOutImports() {
	imported := slices.ContainsFunc(t.Slices, IsImported)
	if imported {
		t.Slices = slices.DeleteFunc(slices.Clone(t.Slices), IsImported)
		t.note("the EndpointSlices that rollcall has imported do not count")
	}
	switch {
	case t.Import || FlagExcluding(t.Options, t.Service.Namespace) != "":
	case imported:
		t.warn("its imported EndpointSlices are not kept up to date by this watcher; start it with --import, or delete them")
	case Imports(t.Service):
		t.warn("the annotation %s has no effect; start the watcher with --import", AnnotationImport)
	}
}

func cleanCIDRs(networks []string) (clean []string, _ error) {
	for _, text := range networks {
		text = strings.TrimSpace(text)
		if text == "" {
			continue
		}
		network, err := netip.ParsePrefix(text)
		if err != nil || network.Addr().Is4In6() {
			return nil, fmt.Errorf("--import-cidr is %.80q; it must be a network such as 10.0.0.0/8 or fd00::/8", text)
		}
		clean = append(clean, network.Masked().String())
	}
	return clean, nil
}
