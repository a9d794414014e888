package translate

import (
	"fmt"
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

// ingressEndpoints returns the endpoints of the Ingresses that stand in for the Service.
func (t *translation) ingressEndpoints() (endpoints []*rollcallv1.Endpoint) {
	if !t.Ingress {
		return nil
	}
	for _, ingress := range t.Ingresses {
		endpoints = append(endpoints, t.endpointsOf(ingress)...)
	}
	if len(endpoints) > 0 && t.anyReady() {
		for _, e := range endpoints {
			e.Ready = true
		}
	}
	return endpoints
}

// endpointsOf returns one Ingress's endpoints, and warns if none has an address.
func (t *translation) endpointsOf(ingress *networkingv1.Ingress) (endpoints []*rollcallv1.Endpoint) {
	var firstReason string
	for _, r := range routesTo(t.Service.Name, ingress) {
		addresses, skipReason := t.routeAddresses(ingress, r)
		port := ingressPort(ingress, r.host)
		endpoints = append(endpoints, sharedEndpoints(rollcallv1.EndpointKind_ENDPOINT_KIND_INGRESS, addresses, []portChoice{{fixed: port}}, false)...)
		if skipReason == "" {
			t.note("%s of Ingress %s stands in for the endpoints, at port %d: --enable-ingress is true", r.name, ingress.Name, port)
			continue
		}
		t.note("%s of Ingress %s is skipped: %s", r.name, ingress.Name, skipReason)
		if firstReason == "" && r.namesService {
			firstReason = r.name + ": " + skipReason
		}
	}
	if !slices.ContainsFunc(endpoints, hasAddress) {
		t.warnOfIngress(ingress, firstReason)
	}
	return endpoints
}

func (t *translation) warnOfIngress(ingress *networkingv1.Ingress, reason string) {
	t.warn("Ingress %s names this Service but does not stand in for it: %s", ingress.Name, reason)
}

// passOverIngresses warns of each Ingress of a Service whose addresses come from elsewhere.
func (t *translation) passOverIngresses(winner string) {
	if !t.Ingress {
		return
	}
	for _, ingress := range t.Ingresses {
		t.warnOfIngress(ingress, winner+" decides its addresses")
	}
}

// routeAddresses returns where a route exposes the Service, or why it does not. A
// route that only lacks a status has both: unknownAddress, and the reason.
func (t *translation) routeAddresses(ingress *networkingv1.Ingress, r route) (addresses []string, skipReason string) {
	switch {
	case r.skipReason != "":
		return nil, r.skipReason
	case strings.Contains(r.host, "*"):
		return nil, "its host is a wildcard"
	case !t.IngressIPs && r.host == "":
		return nil, "it has no host, and --loadBalancer-ips is false"
	case !t.IngressIPs:
		return []string{r.host}, ""
	}
	all := statusAddresses(ingress)
	if len(all) == 0 {
		return []string{unknownAddress}, "--loadBalancer-ips is true and the Ingress's status has no IP or host name"
	}
	addresses = keepFamily(t, all, func(address string) string { return address })
	if len(addresses) == 0 {
		return []string{unknownAddress}, fmt.Sprintf("no IP in the Ingress's status fits --ip-family=%s", t.IPFamily)
	}
	return addresses, ""
}

// statusAddresses returns the load balancer's IPs, or else its host names. Some
// clouds give only a name.
func statusAddresses(ingress *networkingv1.Ingress) []string {
	var ips, names []string
	for _, balancer := range ingress.Status.LoadBalancer.Ingress {
		if balancer.IP != "" {
			ips = append(ips, balancer.IP)
		} else if balancer.Hostname != "" {
			names = append(names, balancer.Hostname)
		}
	}
	if len(ips) > 0 {
		return ips
	}
	return names
}

// ingressPort is 443 for a host that has TLS. An entry without hosts serves all.
func ingressPort(ingress *networkingv1.Ingress, host string) uint32 {
	for _, tls := range ingress.Spec.TLS {
		if len(tls.Hosts) == 0 || slices.ContainsFunc(tls.Hosts, func(pattern string) bool { return matchesHost(pattern, host) }) {
			return 443
		}
	}
	return 80
}
