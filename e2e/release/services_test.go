package release

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

// mixFlags make a watcher sync all of the mix, and spread it over several Consul nodes.
var mixFlags = []string{"--enable-ingress", "--node-capacity=5"}

// applyMix gives a cluster a Service of every kind. It returns the instances that
// they call for, as awaitInstances takes them.
func (s *site) applyMix(cluster string) []string {
	s.t.Helper()
	node := s.namespace(cluster) + "-node"
	placed := kube.OnNode(node, kube.Ready("192.0.2.1"))
	placed.Zone = new("zone-a")
	s.apply(cluster,
		kube.Node(node, "192.0.2.200", "203.0.113.200"),
		kube.Slice("web", placed, kube.NotReady("192.0.2.2")),
		kube.Service("web",
			kube.Annotation("consul.hashicorp.com/service-name", "Shop"),
			kube.Annotation("consul.hashicorp.com/service-tags", `v2,a\,b`),
			kube.Annotation("consul.hashicorp.com/service-meta-team", "payments"),
			kube.Annotation("consul.hashicorp.com/service-weight", "7"),
			kube.Annotation("rollcall/per-port", "true")),
		kube.Slice("headless", kube.Ready("2001:db8::1")),
		kube.Service("headless", kube.Headless),
		kube.Slice("nodeport", kube.OnNode(node, kube.Ready("192.0.2.3"))),
		kube.Service("nodeport", kube.NodePort),
		kube.Service("balanced", kube.LoadBalancer("203.0.113.1", "lb.example.com")),
		kube.Service("external-ip", func(service *corev1.Service) { service.Spec.ExternalIPs = []string{"203.0.113.2"} }),
		kube.Service("external-name", kube.Annotation("consul.hashicorp.com/service-sync", "true"), func(service *corev1.Service) {
			service.Spec.Type, service.Spec.ExternalName = corev1.ServiceTypeExternalName, "db.example.com"
		}),
		kube.Ingress("site", "www.example.com", "site"),
		kube.Slice("site", kube.Ready("192.0.2.4")),
		kube.Service("site"),
	)
	nodePort, err := s.kube.Client.CoreV1().Services(s.namespace(cluster)).Get(s.t.Context(), "nodeport", metav1.GetOptions{})
	check(s.t, err)
	return []string{
		"Shop 192.0.2.1:8080 passing", "Shop 192.0.2.2:8080 critical",
		"Shop-http 192.0.2.1:8080 passing", "Shop-http 192.0.2.2:8080 critical",
		"headless [2001:db8::1]:8080 passing",
		fmt.Sprintf("nodeport 203.0.113.200:%d passing", nodePort.Spec.Ports[0].NodePort),
		"balanced 203.0.113.1:80 passing", "balanced lb.example.com:80 passing",
		"external-ip 203.0.113.2:80 passing",
		"external-name db.example.com:80 passing",
		"site www.example.com:80 passing",
	}
}
