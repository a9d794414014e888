package translate

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// familyOf returns ipv4 or ipv6, or "" for a host name.
func familyOf(address string) string {
	switch ip, err := netip.ParseAddr(address); {
	case err != nil:
		return ""
	case ip.Unmap().Is4():
		return ipv4
	default:
		return ipv6
	}
}

// keepFamily drops the items whose address --ip-family excludes. Host names stay.
func keepFamily[T any](t *translation, items []T, address func(T) string) []T {
	family := t.IPFamily
	if family == primaryFamily {
		family = allFamilies
		if families := t.Service.Spec.IPFamilies; len(families) > 0 {
			primary := strings.ToLower(string(families[0]))
			if slices.ContainsFunc(items, func(item T) bool { return familyOf(address(item)) == primary }) {
				family = primary
			}
		}
	}
	if family == allFamilies {
		return items
	}
	return slices.DeleteFunc(items, func(item T) bool {
		f := familyOf(address(item))
		return f != "" && f != family
	})
}

// inFamily is keepFamily with a note of what it dropped.
func inFamily[T any](t *translation, items []T, address func(T) string) []T {
	kept := keepFamily(t, items, address)
	if dropped := len(items) - len(kept); dropped > 0 {
		t.omit("addresses left out because --ip-family is %s: %d", t.IPFamily, dropped)
	}
	return kept
}

func (t *translation) inFamily(endpoints []*rollcallv1.Endpoint) []*rollcallv1.Endpoint {
	return inFamily(t, endpoints, (*rollcallv1.Endpoint).GetAddress)
}

// servedAt reports whether the Service's node ports are open at a node's address.
// kube-proxy opens them only in the Service's own families.
func (t *translation) servedAt(address string) bool {
	family, families := familyOf(address), t.Service.Spec.IPFamilies
	return family == "" || len(families) == 0 ||
		slices.ContainsFunc(families, func(f corev1.IPFamily) bool { return strings.EqualFold(string(f), family) })
}
