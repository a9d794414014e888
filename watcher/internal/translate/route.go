package translate

import (
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"
)

// route is a rule of an Ingress, or its default backend, as seen from one Service.
type route struct {
	name string
	host string
	// skipReason is empty if a request for the host's "/" reaches the Service.
	skipReason   string
	namesService bool
}

// routesTo returns a route for each rule. The default backend gets one of its own
// if it is the Service, and no rule's host leads there.
func routesTo(service string, ingress *networkingv1.Ingress) (routes []route) {
	isDefault := leadsTo(service, ptr.Deref(ingress.Spec.DefaultBackend, networkingv1.IngressBackend{}))
	for i, rule := range ingress.Spec.Rules {
		r := route{name: fmt.Sprint("rule ", i+1), host: rule.Host, skipReason: whyNotRouted(service, rule)}
		r.namesService = isDefault || slices.ContainsFunc(pathsOf(rule), func(p networkingv1.HTTPIngressPath) bool { return leadsTo(service, p.Backend) })
		if isDefault && !hasRoot(ingress, rule.Host) {
			r.skipReason = ""
		}
		routes = append(routes, r)
	}
	routed := slices.ContainsFunc(routes, func(r route) bool { return r.skipReason == "" })
	if isDefault && !routed && !hasRoot(ingress, "") {
		routes = append(routes, route{name: "the default backend", namesService: true})
	}
	return routes
}

func whyNotRouted(service string, rule networkingv1.IngressRule) string {
	if rule.HTTP == nil {
		return "it has no http section"
	}
	skipReason := `it has no path "/"`
	for _, path := range rule.HTTP.Paths {
		switch {
		case !isRoot(path):
		case path.Backend.Service == nil:
			skipReason = `its path "/" has a resource backend`
		case !leadsTo(service, path.Backend):
			skipReason = `its path "/" leads to another Service`
		default:
			return ""
		}
	}
	return skipReason
}

// hasRoot reports whether any rule takes a host's "/" from the default backend. A
// rule without a host applies to all.
func hasRoot(ingress *networkingv1.Ingress, host string) bool {
	return slices.ContainsFunc(ingress.Spec.Rules, func(rule networkingv1.IngressRule) bool {
		return (rule.Host == "" || matchesHost(rule.Host, host)) && slices.ContainsFunc(pathsOf(rule), isRoot)
	})
}

// catchAllPaths are the glob and the regular expressions by which controllers
// spell "every path".
var catchAllPaths = []string{"/*", "/.*", "/(.*)", "/?(.*)"}

func isRoot(path networkingv1.HTTPIngressPath) bool {
	literal := ptr.Deref(path.PathType, "") == networkingv1.PathTypeExact
	return path.Path == "" || path.Path == "/" || !literal && slices.Contains(catchAllPaths, path.Path)
}

// matchesHost ignores letter case. A wildcard stands for exactly one label.
func matchesHost(pattern, host string) bool {
	_, parent, _ := strings.Cut(host, ".")
	return strings.EqualFold(pattern, host) || strings.EqualFold(pattern, "*."+parent)
}

func pathsOf(rule networkingv1.IngressRule) []networkingv1.HTTPIngressPath {
	return ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths
}

func leadsTo(service string, backend networkingv1.IngressBackend) bool {
	return backend.Service != nil && backend.Service.Name == service
}
