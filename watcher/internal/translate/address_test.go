package translate

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

func at(address string) kube.ServiceOption { return kube.Annotation(annotationAddress, address) }

func clusterIP(ips ...string) kube.ServiceOption {
	return func(s *corev1.Service) { s.Spec.ClusterIP, s.Spec.ClusterIPs = ips[0], ips }
}

func nodePort(s *corev1.Service) { s.Spec.Ports[0].NodePort = 30080 }

// everyAddress is a load balancer that has all four, and an external IP too.
func everyAddress(more ...kube.ServiceOption) []kube.ServiceOption {
	return append(with(kube.LoadBalancer("203.0.113.1"), externalIPs("203.0.113.2"), clusterIP("192.0.2.80"), nodePort), more...)
}

func podOnNode() []kube.Object {
	return objects(slice(kube.OnNode("worker", kube.Ready(pod1))), kube.Node("worker", "192.0.2.1", "203.0.113.9"))
}

func TestTheAnnotationChoosesTheAddress(t *testing.T) {
	ingress := func(o *Options) { o.Ingress = true }
	run(t, []scenario{
		{name: "none", service: everyAddress(), objects: podOnNode(), want: list("203.0.113.2:80")},
		{name: "endpoints", service: everyAddress(at(" Endpoints\n")), objects: podOnNode(), want: list("198.18.0.1:8080"), decision: annotationAddress},
		{name: "cluster-ip", service: everyAddress(at("cluster-ip")), objects: podOnNode(), want: list("192.0.2.80:80")},
		{name: "node-port", service: everyAddress(at("node-port")), objects: podOnNode(), want: list("203.0.113.9:30080")},
		{name: "load-balancer", service: everyAddress(at("load-balancer")), objects: podOnNode(), want: list("203.0.113.1:80")},
		{name: "over the flag", options: func(o *Options) { o.LoadBalancerEndpoints = true },
			service: with(kube.LoadBalancer("203.0.113.1"), at("load-balancer")), objects: podOnNode(), want: list("203.0.113.1:80")},
		{name: "over an Ingress, with no warning", options: ingress, service: with(at("endpoints")),
			objects: append(podOnNode(), kube.Ingress("site", "www.example.com", "web")), want: list("198.18.0.1:8080")},
		{name: "a blank load balancer has its grace", service: with(kube.LoadBalancer(), at("load-balancer")), objects: podOnNode(), want: list(":80 unknown")},
		{name: "a blank node has its grace", service: everyAddress(at("node-port")),
			objects: objects(slice(kube.OnNode("worker", kube.Ready(pod1))), kube.Node("worker", "192.0.2.1", "")),
			want:    list(":30080 unknown"), warnings: list("none of the Service's nodes")},
	})
}

func TestAClusterIPStandsForAllPods(t *testing.T) {
	dualStack := with(at("cluster-ip"), clusterIP("192.0.2.80", "2001:db8::80"))
	run(t, []scenario{
		{name: "dual stack", service: dualStack, want: list("192.0.2.80:80", "[2001:db8::80]:80")},
		{name: "one family", options: func(o *Options) { o.IPFamily = ipv6 }, service: dualStack, want: list("[2001:db8::80]:80")},
		{name: "no ready pod", service: with(at("cluster-ip"), clusterIP("192.0.2.80")), objects: objects(slice(kube.NotReady(pod1))), want: list("192.0.2.80:80 critical")},
		{name: "per port", service: with(at("cluster-ip"), clusterIP("192.0.2.80"), twoPorts, kube.Annotation(annotationPerPort, "true")),
			want: list("192.0.2.80:80", "grpc 192.0.2.80:90", "http 192.0.2.80:80")},
		{name: "imports do not make it pass", options: func(o *Options) { o.Import = true },
			service: with(at("cluster-ip"), clusterIP("192.0.2.80"), kube.Annotation(AnnotationImport, "db"), kube.Annotation(annotationSync, "true")),
			want:    list("192.0.2.80:80 critical")},
	})
}

func TestAnAddressThatTheServiceLacksLeavesTheRuleForItsType(t *testing.T) {
	pod := list("198.18.0.1:8080")
	run(t, []scenario{
		{name: "unknown", service: with(at("pods")), objects: podOnNode(), want: pod, warnings: list(`is "pods", not endpoints, cluster-ip`)},
		{name: "empty", service: with(at("")), objects: podOnNode(), want: pod, warnings: list(`is "", not endpoints`)},
		{name: "headless", service: with(kube.Headless, at("cluster-ip")), objects: podOnNode(), want: pod, warnings: list("no cluster IP")},
		{name: "no load balancer", service: with(at("load-balancer")), objects: podOnNode(), want: pod, warnings: list("not LoadBalancer")},
		{name: "no node port", service: with(at("node-port")), objects: podOnNode(), want: pod, warnings: list("has a node port")},
		{name: "node ports turned off", service: with(kube.LoadBalancer("203.0.113.1"), at("node-port")), objects: podOnNode(),
			want: list("203.0.113.1:80"), warnings: list("has a node port")},
		{name: "ExternalName", service: with(externalName, kube.Annotation(annotationSync, "true"), at("endpoints")),
			want: list("db.example.com:80"), warnings: list("ExternalName")},
	})
}

// The mirror and the readiness gates rely on this to know whom a Node concerns.
func TestAtNodePortsAgreesWithTheTranslation(t *testing.T) {
	for name, service := range map[string][]kube.ServiceOption{
		"ClusterIP": with(clusterIP("192.0.2.80")), "NodePort": with(kube.NodePort, nodePort), "LoadBalancer": everyAddress(),
		"NodePort with an external IP": with(kube.NodePort, nodePort, externalIPs("203.0.113.2")),
	} {
		for _, address := range list("", atEndpoints, atClusterIP, atNodePort, atLoadBalancer) {
			s := scenario{service: append(with(at(address)), service...), objects: podOnNode()}
			want := s.translate(t).Instances()[0].GetAddress() == "203.0.113.9"
			if got := AtNodePorts(kube.Service("web", s.service...)); got != want {
				t.Errorf("%s at %q: got %t", name, address, got)
			}
		}
	}
}
