package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

func TestExplainFindsWhatOtherObjectsAddToAService(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.cluster("east")
	c.installGatewayAPI()
	other := c.in(c.namespace + "-other")
	flags := []string{"--allow-k8s-namespace", other.namespace, "--enable-ingress", "--enable-gateway", "--consul-service-prefix=eu-"}
	perPort, node := kube.Annotation("rollcall/per-port", "true"), c.namespace+"-node"

	c.apply(kube.Service("ported", perPort), kube.Service("db-http"), kube.Service("twin"))
	other.apply(kube.Service("ported-http"), kube.Service("db", perPort), kube.Service("twin"), kube.Slice("twin", kube.Ready("198.18.0.9")))
	c.apply(kube.Node(node, "192.0.2.1", "203.0.113.1"), kube.Service("nodes", kube.NodePort), kube.Slice("nodes", kube.OnNode(node, kube.Ready("198.18.0.1"))))
	c.deploy("entered", "198.18.0.2")
	c.apply(kube.Ingress("door", "door.example.com", "entered"))
	c.deploy("routed", "198.18.0.3")
	route := kube.HTTPRoute("far", "far.example.com", c.namespace+"/routed", "public")
	other.apply(kube.Gateway("public"), route)

	for service, says := range map[string]string{
		"ported":  `"eu-ported-http" is shared with Service ` + other.namespace + "/ported-http,",
		"db-http": `"eu-db-http" is shared with Service ` + other.namespace + "/db,",
		"twin":    `"eu-twin" is shared with Service ` + other.namespace + "/twin,",
		"nodes":   "203.0.113.1",
		"entered": "door.example.com",
		"routed":  "far.example.com",
	} {
		eventually(t, func() error {
			return w.run(slices.Concat([]string{"explain", c.namespace + "/" + service}, c.flags(), flags)...).is(0, says)
		})
	}
	w.run(slices.Concat([]string{"explain", "EU-twin"}, c.flags(), flags)...).exits(t, 0, c.namespace+"/twin:", other.namespace+"/twin:", "198.18.0.9")
}

func TestConsulPicksOutOneServicesInstances(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, writer := w.cluster("east"), w.writer()
	const odd = "a.b `c` \"d\" (é)"
	c.apply(kube.Service("odd", annotated("name", odd)), kube.Slice("odd", kube.NotReady("198.18.0.1")))
	c.apply(kube.Service("wide"), kube.Slice("wide", kube.Pods(100, 120)...))
	for n := range 4 {
		c.deploy(fmt.Sprint("web-", n), kube.PodIP(n+10))
	}
	c.watcher(writer.Address, "--node-capacity=30").awaitLog(inSync)
	// A filter on meta must bear an instance that has none.
	w.registerWithCheck(&api.CatalogRegistration{Node: "k8s-sync-east", SkipNodeUpdate: true, Service: &api.AgentService{Service: "bare"}})

	rollcall := w.cli(writer.Address)
	for _, service := range []string{"odd", "wide", "web-3"} {
		rollcall("explain", c.namespace+"/"+service, "--kubeconfig", c.Kubeconfig).exits(t, 0, "Consul has exactly these")
	}
	rollcall("instances", "--service", "A.B `c` \"d\" (É)").exits(t, 0, "198.18.0.1", "critical")
}

func TestExplainAndPlanMakeNoNeedlessReads(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, toConsul := w.cluster("east"), w.consulGateway()
	c.deploy("web", "198.18.0.1")
	toKubernetes, kubeconfig := c.gateway()
	rollcall := w.cli(w.writerWith([]string{"CONSUL_HTTP_ADDR=" + toConsul.URL}).Address, append(c.flags(), "--kubeconfig", kubeconfig)...)

	rollcall("explain", c.namespace+"/web").exits(t, 3, "198.18.0.1")
	check(t, toKubernetes.saw(3, anyRequest)())
	for _, r := range toKubernetes.all(anyRequest) {
		if !strings.HasSuffix(r.path, "/kube-system") && !strings.Contains(r.query.Get("fieldSelector")+r.query.Get("labelSelector"), "web") {
			t.Errorf("explain asks for %s?%s", r.path, r.query.Encode())
		}
	}

	rollcall("plan").exits(t, 0, "1 added")
	check(t, toConsul.saw(1, func(r request) bool { return r.path == "/v1/catalog/services" && r.query.Has("filter") })())
	if toConsul.count(func(r request) bool { return r.path == "/v1/catalog/service/web" }) > 0 {
		t.Error("plan reads a name that Consul does not list")
	}
}
