package kube

import (
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// The builders return plain API objects. Set on the result what they leave out.

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

// Namespace builds a Namespace.
func Namespace(name string) *corev1.Namespace { return &corev1.Namespace{ObjectMeta: named(name)} }

// ServiceOption changes a Service.
type ServiceOption func(*corev1.Service)

// Service builds a ClusterIP Service with one port: "http", 80 to 8080.
func Service(name string, options ...ServiceOption) *corev1.Service {
	service := &corev1.Service{ObjectMeta: named(name), Spec: corev1.ServiceSpec{
		Ports: []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromInt32(8080)}},
	}}
	for _, option := range options {
		option(service)
	}
	return service
}

// Annotation sets an annotation.
func Annotation(key, value string) ServiceOption {
	return func(s *corev1.Service) { metav1.SetMetaDataAnnotation(&s.ObjectMeta, key, value) }
}

// Headless makes a Service headless.
func Headless(s *corev1.Service) { s.Spec.ClusterIP = corev1.ClusterIPNone }

// NodePort makes a NodePort Service. The API server picks the port.
func NodePort(s *corev1.Service) { s.Spec.Type = corev1.ServiceTypeNodePort }

// LoadBalancer makes a LoadBalancer Service with IPs or host names in its status.
func LoadBalancer(addresses ...string) ServiceOption {
	return func(s *corev1.Service) {
		s.Spec.Type = corev1.ServiceTypeLoadBalancer
		for _, address := range addresses {
			ingress := corev1.LoadBalancerIngress{IP: address}
			if _, err := netip.ParseAddr(address); err != nil {
				ingress = corev1.LoadBalancerIngress{Hostname: address}
			}
			s.Status.LoadBalancer.Ingress = append(s.Status.LoadBalancer.Ingress, ingress)
		}
	}
}

// Slice builds a Service's EndpointSlice, with the Service's name and one port:
// "http", 8080. The first endpoint decides the address family.
func Slice(service string, endpoints ...discoveryv1.Endpoint) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: service, Labels: map[string]string{discoveryv1.LabelServiceName: service}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}},
		Endpoints:   endpoints,
	}
	if len(endpoints) > 0 && strings.Contains(endpoints[0].Addresses[0], ":") {
		slice.AddressType = discoveryv1.AddressTypeIPv6
	}
	return slice
}

// Ready builds the endpoint of a ready pod, whose name derives from its address.
func Ready(address string) discoveryv1.Endpoint {
	return discoveryv1.Endpoint{
		Addresses:  []string{address},
		Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
		TargetRef:  &corev1.ObjectReference{Kind: "Pod", Name: "pod-" + strings.NewReplacer(".", "-", ":", "-").Replace(address)},
	}
}

// NotReady builds the endpoint of a pod that is not ready.
func NotReady(address string) discoveryv1.Endpoint {
	endpoint := Ready(address)
	endpoint.Conditions.Ready = new(false)
	return endpoint
}

// OnNode places an endpoint on a Node.
func OnNode(node string, endpoint discoveryv1.Endpoint) discoveryv1.Endpoint {
	endpoint.NodeName = &node
	return endpoint
}

// PodIP returns address number n, below 131,072, of the range that is reserved
// for benchmarks. Nothing ever dials it.
func PodIP(n int) string {
	return netip.AddrFrom4([4]byte{198, byte(18 + n>>16), byte(n >> 8), byte(n)}).String()
}

// Pods builds count ready endpoints from PodIP(first) on. A slice takes 1,000.
func Pods(first, count int) []discoveryv1.Endpoint {
	endpoints := make([]discoveryv1.Endpoint, count)
	for i := range endpoints {
		endpoints[i] = Ready(PodIP(first + i))
	}
	return endpoints
}

// Node builds a Node. An empty address is left out.
func Node(name, internalIP, externalIP string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: named(name)}
	for _, a := range []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: internalIP}, {Type: corev1.NodeExternalIP, Address: externalIP}} {
		if a.Address != "" {
			node.Status.Addresses = append(node.Status.Addresses, a)
		}
	}
	return node
}

// Ingress builds an Ingress that sends a host's "/" to port 80 of a Service,
// with the given load balancer IPs in its status.
func Ingress(name, host, service string, ips ...string) *networkingv1.Ingress {
	path := networkingv1.HTTPIngressPath{
		Path:     "/",
		PathType: new(networkingv1.PathTypePrefix),
		Backend: networkingv1.IngressBackend{
			Service: &networkingv1.IngressServiceBackend{Name: service, Port: networkingv1.ServiceBackendPort{Number: 80}},
		},
	}
	rule := networkingv1.IngressRule{Host: host}
	rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{path}}
	ingress := &networkingv1.Ingress{ObjectMeta: named(name), Spec: networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{rule}}}
	for _, ip := range ips {
		ingress.Status.LoadBalancer.Ingress = append(ingress.Status.LoadBalancer.Ingress, networkingv1.IngressLoadBalancerIngress{IP: ip})
	}
	return ingress
}
