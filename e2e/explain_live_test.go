package e2e

import (
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

func TestExplainSaysWhenNothingIsInConsulAndWhy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, policy := w.cluster("east"), filepath.Join(w.dir, "policy.yaml")
	check(t, os.WriteFile(policy, []byte(`clusters: [{match: east, serviceNames: [empty, portless]}]`), 0o600))
	// This is the slice that Kubernetes makes when no container has the named port.
	portless := kube.Slice("portless", kube.Ready("198.18.0.1"))
	portless.Ports = nil
	c.apply(kube.Service("empty"), portless, kube.Service("portless", func(s *corev1.Service) {
		s.Spec.Selector, s.Spec.Ports[0].TargetPort = map[string]string{"app": "web"}, intstr.FromString("htpp")
	}))
	c.deploy("forbidden", "198.18.0.2")
	writer := w.writer("--policy-file", policy)
	c.watcher(writer.Address).awaitLog(inSync)

	c.expectExplained("empty", nil, ": no instances", "nothing in Consul: the Service has no endpoints", "assuming default flags")
	rollcall := w.cli(writer.Address, c.flags()...)
	rollcall("explain", "empty").exits(t, 3, ": no instances", "no endpoints", "Nothing is in Consul")
	rollcall("explain", "portless").exits(t, 3, ": no instances", `named "htpp", the targetPort`, "Nothing is in Consul")
	rollcall("explain", "forbidden").exits(t, 3, ": not in Consul", "Nothing is in Consul with this cluster's mark. writer:", "policy")
}

func TestExplainUsesTheRunningWatchersFlags(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, writer := w.cluster("east"), w.writer()
	service := c.namespace + "/web"
	c.deploy("web", "198.18.0.1")
	rollcall := w.cli(writer.Address, "--kubeconfig", c.Kubeconfig)
	rollcall("explain", service).exits(t, 3, ": not in Consul", "assuming default flags", "no record of cluster")

	watcher := c.watcher(writer.Address, "--consul-service-prefix=eu-")
	w.await("eu-web", "198.18.0.1:8080 passing")
	rollcall("explain", "eu-web").exits(t, 0, ": synced", "the watcher of cluster east", "Consul has exactly these")
	rollcall("explain", service, "--consul-service-prefix=us-").exits(t, 3, "overridden by --consul-service-prefix",
		"us-web at 198.18.0.1:8080 is missing", "eu-web at 198.18.0.1:8080 is in Consul")
	other := w.cluster("east")
	other.deploy("web", "198.18.0.1")
	w.cli(writer.Address, other.flags()...)("explain", service).exits(t, 3, ": not in Consul", "belongs to another cluster")

	watcher.stop()
	c.apply(kube.Slice("web", kube.NotReady("198.18.0.1")))
	eventually(t, func() error {
		return rollcall("explain", service).is(3, ": differs from Consul", "the health passing in Consul", "no watcher is connected")
	})
	c.delete(kube.Service("web"))
	rollcall("explain", service).exits(t, 4, "Consul still has instances of it (1)")

	writer.stop()
	c.deploy("web", "198.18.0.1")
	rollcall("explain", service).exits(t, 3, "assuming default flags", "198.18.0.1", "what Consul has is unknown")
}
