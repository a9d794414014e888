package translate

import (
	"strings"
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
		{name: "ClusterIP", service: everyAddress(at("ClusterIP")), objects: podOnNode(), want: list("192.0.2.80:80")},
		{name: "NodePort", service: everyAddress(at("NodePort")), objects: podOnNode(), want: list("203.0.113.9:30080")},
		{name: "LoadBalancer", service: everyAddress(at("LoadBalancer")), objects: podOnNode(), want: list("203.0.113.1:80")},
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

func TestAnAddressThatTheServiceLacksRefusesIt(t *testing.T) {
	for want, service := range map[string][]kube.ServiceOption{
		`is "pods", not endpoints, cluster-ip`: with(at("pods")),
		`is "", not endpoints`:                 with(at("")),
		"no cluster IP":                        with(kube.Headless, at("cluster-ip")),
		"not LoadBalancer":                     with(at("load-balancer")),
		"has a node port":                      with(at("node-port")),
		"not every port":                       with(kube.LoadBalancer("203.0.113.1"), at("node-port")),
		"ExternalName":                         with(externalName, kube.Annotation(annotationSync, "true"), at("endpoints")),
	} {
		update := scenario{service: service, objects: podOnNode()}.translate(t).Update
		if !strings.Contains(update.GetRefusal().GetReason(), want) {
			t.Errorf("got %v, want a refusal with %q", update, want)
		}
	}
}

// The mirror and the readiness gates rely on this to know whom a Node concerns.
func TestAtNodePortsAgreesWithTheTranslation(t *testing.T) {
	for name, service := range map[string][]kube.ServiceOption{
		"ClusterIP": with(clusterIP("192.0.2.80")), "NodePort": with(kube.NodePort, nodePort), "LoadBalancer": everyAddress(),
		"NodePort with an external IP": with(kube.NodePort, nodePort, externalIPs("203.0.113.2")),
	} {
		for _, address := range list("", atEndpoints, atClusterIP, atNodePort, atLoadBalancer) {
			s := scenario{service: service, objects: podOnNode()}
			if address != "" {
				s.service = append(with(at(address)), service...)
			}
			instances := s.translate(t).Instances()
			want := len(instances) > 0 && instances[0].GetAddress() == "203.0.113.9"
			if got := AtNodePorts(kube.Service("web", s.service...)); got != want {
				t.Errorf("%s at %q: got %t", name, address, got)
			}
		}
	}
}
