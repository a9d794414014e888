package translate

import (
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// Backends returns the Services, as "namespace/name", that an Ingress's rules name.
func Backends(ingress *networkingv1.Ingress) (services []string) {
	for _, rule := range ingress.Spec.Rules {
		if rule.HTTP == nil {
			continue
		}
		for _, path := range rule.HTTP.Paths {
			if backend := path.Backend.Service; backend != nil {
				services = append(services, ingress.Namespace+"/"+backend.Name)
			}
		}
	}
	if backend := ingress.Spec.DefaultBackend; backend != nil && backend.Service != nil {
		services = append(services, ingress.Namespace+"/"+backend.Service.Name)
	}
	return services
}

func (t *translation) ingressEndpoints() (endpoints []*rollcallv1.Endpoint) {
	if !t.Ingress {
		return nil
	}
	for _, ingress := range t.Ingresses {
		if len(ingress.Spec.Rules) == 0 {
			t.note("Ingress %s is skipped: it has no rules", ingress.Name)
		}
		for i, rule := range ingress.Spec.Rules {
			addresses, skipReason := t.ruleAddresses(ingress, rule)
			if skipReason != "" {
				t.note("rule %d of Ingress %s is skipped: %s", i+1, ingress.Name, skipReason)
				continue
			}
			port := ingressPort(ingress, rule.Host)
			if addresses[0] == unknownAddress {
				t.note("rule %d of Ingress %s gives no instance: --loadBalancer-ips is true and its status has no IP", i+1, ingress.Name)
			} else {
				t.note("rule %d of Ingress %s stands in for the endpoints, at port %d: --enable-ingress is true", i+1, ingress.Name, port)
			}
			endpoints = append(endpoints, sharedEndpoints(rollcallv1.EndpointKind_ENDPOINT_KIND_INGRESS, addresses, []portChoice{{fixed: port}}, false)...)
		}
	}
	if len(endpoints) > 0 && t.anyReady() {
		for _, e := range endpoints {
			e.Ready = true
		}
	}
	return endpoints
}

// ruleAddresses returns where a rule exposes the Service, or why it does not.
func (t *translation) ruleAddresses(ingress *networkingv1.Ingress, rule networkingv1.IngressRule) (addresses []string, skipReason string) {
	if skipReason := t.whyNotRouted(rule); skipReason != "" {
		return nil, skipReason
	}
	if !t.IngressIPs {
		if rule.Host == "" {
			return nil, "it has no host"
		}
		return []string{rule.Host}, ""
	}
	for _, balancer := range ingress.Status.LoadBalancer.Ingress {
		if balancer.IP != "" {
			addresses = append(addresses, balancer.IP)
		}
	}
	if len(addresses) == 0 {
		return []string{unknownAddress}, ""
	}
	return addresses, ""
}

func (t *translation) whyNotRouted(rule networkingv1.IngressRule) string {
	if rule.HTTP == nil {
		return "it has no http section"
	}
	if strings.Contains(rule.Host, "*") {
		return "its host is a wildcard"
	}
	skipReason := `it has no path "/"`
	for _, path := range rule.HTTP.Paths {
		switch backend := path.Backend.Service; {
		case path.Path != "/":
		case backend == nil:
			skipReason = `its path "/" has a resource backend`
		case backend.Name != t.Service.Name:
			skipReason = `its path "/" leads to another Service`
		default:
			return ""
		}
	}
	return skipReason
}

func ingressPort(ingress *networkingv1.Ingress, host string) uint32 {
	if slices.ContainsFunc(ingress.Spec.TLS, func(tls networkingv1.IngressTLS) bool { return slices.Contains(tls.Hosts, host) }) {
		return 443
	}
	return 80
}
