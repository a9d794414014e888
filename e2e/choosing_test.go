package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

// annotate changes one annotation of a Service, and keeps what the API server has allocated to it.
func (c *cluster) annotate(service, key, value string) *corev1.Service {
	t, services := c.world.t, c.Client.CoreV1().Services(c.namespace)
	t.Helper()
	s, err := services.Get(t.Context(), service, metav1.GetOptions{})
	check(t, err)
	kube.Annotation(key, value)(s)
	s, err = services.Update(t.Context(), s, metav1.UpdateOptions{})
	check(t, err)
	return s
}

// resolves is a condition: Consul's DNS gives exactly these addresses for NAME.service.consul.
func (w *world) resolves(name string, want ...string) func() error {
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", w.consul.DNSAddress)
	}}
	return func() error {
		got, err := resolver.LookupHost(w.t.Context(), name+".service.consul.")
		if dnsErr, ok := errors.AsType[*net.DNSError](err); err != nil && (!ok || !dnsErr.IsNotFound) {
			return err
		}
		return sameSet("addresses of "+name, want, got)
	}
}

func TestAServiceMovesBetweenItsAddressesWithNoGap(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, node := w.cluster("east"), w.namespace+"-node"
	c.apply(kube.Node(node, "192.0.2.1", "203.0.113.9"), kube.Slice("web", kube.OnNode(node, kube.Ready("198.18.0.1"))),
		kube.Service("web", kube.LoadBalancer("203.0.113.1")))
	watcher := c.watcher(w.writer().Address)
	w.await("web", "203.0.113.1:80 passing")
	w.neverDark("web")

	c.annotate("web", "rollcall/address", "endpoints")
	w.await("web", "198.18.0.1:8080 passing")
	spec := c.annotate("web", "rollcall/address", "cluster-ip").Spec
	w.await("web", spec.ClusterIP+":80 passing")
	c.annotate("web", "rollcall/address", "node-port")
	w.await("web", fmt.Sprintf("203.0.113.9:%d passing", spec.Ports[0].NodePort))

	t.Log("A load balancer at its node ports follows its Nodes, with the address grace.")
	c.apply(kube.Node(node, "192.0.2.1", "203.0.113.10"))
	w.await("web", fmt.Sprintf("203.0.113.10:%d passing", spec.Ports[0].NodePort))
	before := w.catalog()
	c.apply(kube.Node(node, "192.0.2.1", ""))
	watcher.awaitGraces(1)
	w.expectUntouched(before)

	t.Log("A bad choice changes nothing, and another ends the grace.")
	c.annotate("web", "rollcall/address", "pods")
	watcher.awaitLog("SyncRefused", "rollcall/address", "correct it")
	w.expectUntouched(before)
	c.annotate("web", "rollcall/address", "load-balancer")
	w.await("web", "203.0.113.1:80 passing")
}

func TestConsulsDNSFindsAPodByItsHostNameAndAPortByItsTags(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, writer := w.cluster("east"), w.writer()
	pod := func(hostname, address string) discoveryv1.Endpoint {
		endpoint := kube.Ready(address)
		endpoint.Hostname = &hostname
		return endpoint
	}
	c.apply(sliceWithAdminPort("web", pod("web-0", "198.18.0.1"), pod("web-1", "198.18.0.2")),
		kube.Service("web", kube.Headless, withAdminPort, annotated("tags", "public"), kube.Annotation("rollcall/per-port", "true"),
			kube.Annotation("rollcall/port-tags.admin", "internal"), kube.Annotation("rollcall/hostname-tag", "true")))
	watcher := c.watcher(writer.Address)
	watcher.awaitLog(inSync)
	both := []string{"198.18.0.1", "198.18.0.2"}
	for name, want := range map[string][]string{
		"web-0.web": both[:1], "web-1.web": both[1:], "web-1.web-admin": both[1:], "web-2.web": nil,
		"public.web": both, "public.web-http": both, "public.web-admin": nil, "internal.web-admin": both, "internal.web": nil,
	} {
		check(t, w.resolves(name, want...)())
	}
	rollcall := w.cli(writer.Address, c.flags()...)
	rollcall("explain", "web").exits(t, 0, `tags of web-admin: ["k8s" "internal"]`, "OWN TAG", "web-1", "Consul has exactly these")
	rollcall("plan").exits(t, 0, "6 kept, 0 adopted, 0 changed")

	t.Log("Restarts write nothing.")
	before := w.catalog()
	watcher.stop()
	writer.restart()
	c.watcher(writer.Address).awaitLog(inSync)
	w.expectUntouched(before)

	t.Log("The name follows its pod to another address, and tags change in place.")
	c.apply(sliceWithAdminPort("web", pod("web-0", "198.18.0.3"), pod("web-1", "198.18.0.2")))
	eventually(t, w.resolves("web-0.web", "198.18.0.3"))
	old := w.instances("web-admin")[0].Service
	c.annotate("web", "rollcall/port-tags.admin", "private")
	eventually(t, w.resolves("private.web-admin", "198.18.0.2", "198.18.0.3"))
	c.annotate("web", "rollcall/hostname-tag", "false")
	eventually(t, w.resolves("web-1.web-admin"))
	if now := w.instances("web-admin")[0].Service; now.CreateIndex != old.CreateIndex || !slices.Equal(now.Tags, []string{"k8s", "private"}) {
		t.Errorf("the instance was %+v, and is %+v", old, now)
	}
}

func TestAClustersExtrasReachEveryInstance(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, writer := w.cluster("east"), w.writer()
	c.deploy("plain", "198.18.0.1")
	c.apply(kube.Slice("own", kube.Ready("198.18.0.2")),
		kube.Service("own", annotated("tags", "traefik.enable=false"), annotated("meta-owners", "pay"), annotated("weight", "3")))
	extras := []string{"--extra-tag=eu", "--extra-tag=traefik.enable=true", `--extra-meta=owners=a\,b`, "--default-weight=10"}
	c.watcher(writer.Address, append(extras[:4:4], "--consul-node-name=chosen")...).awaitLog(inSync)

	for name, want := range map[string]string{"plain": "[k8s eu traefik.enable=true] a,b 10", "own": "[k8s traefik.enable=false eu] pay 3"} {
		s := w.instances(name)[0].Service
		if got := fmt.Sprint(s.Tags, " ", s.Meta["owners"], " ", s.Weights.Passing); got != want {
			t.Errorf("%s has %s, want %s", name, got, want)
		}
	}
	rollcall := w.cli(writer.Address, c.flags()...)
	rollcall("explain", "plain").exits(t, 0, "weight 10", `owners="a,b"`, "Consul has exactly these")
	rollcall("explain", "plain", "--default-weight=5").exits(t, 3, "has the weight 10 in Consul")
	rollcall(append([]string{"plan"}, extras...)...).exits(t, 0, "2 kept")
	w.cli(writer.Address)("plan", "--kubeconfig", c.Kubeconfig).exits(t, 0, "those of the watcher of cluster", "2 kept, 0 adopted, 0 changed, 0 added")
	rollcall("plan", "--extra-tag=", "--extra-meta=", "--default-weight=1").exits(t, 0, "2 changed, 0 added, 0 removed")
	if renamed := rollcall("plan", "--consul-service-prefix=eu-").exits(t, 3, "2 added"); renamed.is(3, "k8s-sync-") == nil {
		t.Error("the plan adds instances on the default node, and the watcher would not")
	}
	rollcall("plan", "--extra-meta=consul-x=1").exits(t, 2, "--extra-meta", "reserved")
}
