package translate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// The values of the annotation rollcall/address.
const (
	atEndpoints    = "endpoints"
	atClusterIP    = "cluster-ip"
	atNodePort     = "node-port"
	atLoadBalancer = "load-balancer"
)

// addressSpellings also has the names of the Service types, in lower case.
var addressSpellings = map[string]string{
	atEndpoints: atEndpoints, atClusterIP: atClusterIP, atNodePort: atNodePort, atLoadBalancer: atLoadBalancer,
	"clusterip": atClusterIP, "nodeport": atNodePort, "loadbalancer": atLoadBalancer,
}

// chosenAddress returns the address that a Service's annotation chooses. It is "" without
// the annotation, and with a problem if the Service has no such address.
func chosenAddress(service *corev1.Service) (address, problem string) {
	text, ok := annotation(service, annotationAddress)
	if !ok {
		return "", ""
	}
	address, spec := addressSpellings[strings.ToLower(text)], &service.Spec
	switch {
	case address == "":
		return "", "not endpoints, cluster-ip, node-port or load-balancer"
	case spec.Type == corev1.ServiceTypeExternalName:
		return "", "but the Service's type is ExternalName"
	case address == atClusterIP && len(clusterIPs(service)) == 0:
		return "", "but the Service has no cluster IP"
	case address == atNodePort && !hasNodePorts(service):
		return "", "but not every port of the Service has a node port"
	case address == atLoadBalancer && spec.Type != corev1.ServiceTypeLoadBalancer:
		return "", "but the Service's type is not LoadBalancer"
	}
	return address, ""
}

// hasNodePorts is false for a load balancer that has turned their allocation off.
func hasNodePorts(service *corev1.Service) bool {
	lacksOne := func(port corev1.ServicePort) bool { return port.NodePort == 0 }
	return service.Spec.Type == corev1.ServiceTypeNodePort ||
		service.Spec.Type == corev1.ServiceTypeLoadBalancer && !slices.ContainsFunc(service.Spec.Ports, lacksOne)
}

// clusterIPs returns none for a headless Service.
func clusterIPs(service *corev1.Service) []string {
	switch spec := &service.Spec; {
	case spec.ClusterIP == "" || spec.ClusterIP == corev1.ClusterIPNone:
		return nil
	case len(spec.ClusterIPs) == 0:
		return []string{spec.ClusterIP}
	default:
		return spec.ClusterIPs
	}
}

// AtNodePorts reports whether a Service's instances have the addresses of Nodes.
// No other Service's translation reads a Node.
func AtNodePorts(service *corev1.Service) bool {
	if address, problem := chosenAddress(service); address != "" || problem != "" {
		return address == atNodePort
	}
	return service.Spec.Type == corev1.ServiceTypeNodePort && len(service.Spec.ExternalIPs) == 0
}

// candidates returns the endpoints at the chosen address, which may be "". They are
// unchecked, and may have duplicates.
func (t *translation) candidates(address string, ports []portChoice) []*rollcallv1.Endpoint {
	if address == "" {
		return t.candidatesByType(ports)
	}
	t.note("address %q, chosen by the annotation %s", address, annotationAddress)
	switch address {
	case atClusterIP:
		t.note("one instance per cluster IP")
		// To a writer this is one more fixed address that stands for all pods.
		return t.inFamily(sharedEndpoints(rollcallv1.EndpointKind_ENDPOINT_KIND_EXTERNAL_IP, clusterIPs(t.Service), ports, t.anyReady()))
	case atNodePort:
		return t.nodeEndpoints(ports)
	case atLoadBalancer:
		return t.loadBalancerEndpoints(ports)
	default:
		return t.inFamily(t.sliceEndpoints(ports))
	}
}
