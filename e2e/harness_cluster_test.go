package e2e

import (
	"context"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

// cluster is a test's view of an API server: a cluster ID and a namespace.
// Nodes have no namespace, so start their names with the namespace's.
type cluster struct {
	*kube.Cluster
	world     *world
	id        string
	namespace string
}

// cluster returns a view of a shared API server. A world's first two clusters
// are on different ones, and so have different UIDs.
func (w *world) cluster(id string) *cluster {
	w.t.Helper()
	if w.clusters == len(sharedAPIServers) {
		w.t.Fatal("there are two shared API servers; use in for another namespace, or privateCluster")
	}
	server, err := sharedAPIServers[w.clusters]()
	check(w.t, err)
	w.clusters++
	return (&cluster{Cluster: server, world: w, id: id}).in(w.namespace)
}

// privateCluster starts an API server that the test may stop or fill. That
// costs several seconds of CPU; a proxy is enough to cut a watcher off.
func (w *world) privateCluster(id string) *cluster {
	w.t.Helper()
	etcd, err := sharedEtcd()
	check(w.t, err)
	server, err := kube.Start(w.t.Context(), w.dir, etcd)
	check(w.t, err)
	w.t.Cleanup(server.Kill)
	return (&cluster{Cluster: server, world: w, id: id}).in(w.namespace)
}

// in creates a namespace and returns the same cluster seen through it. On a
// shared API server its name must be one that no other test uses.
func (c *cluster) in(namespace string) *cluster {
	t := c.world.t
	t.Helper()
	view := &cluster{Cluster: c.Cluster, world: c.world, id: c.id, namespace: namespace}
	view.apply(kube.Namespace(namespace))
	// Later tests' watchers would have to list what this one leaves.
	t.Cleanup(func() {
		if c.Running() {
			ctx, cancel := context.WithTimeout(context.Background(), patience)
			defer cancel()
			check(t, c.Client.DiscoveryV1().EndpointSlices(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		}
	})
	return view
}

// apply creates or replaces objects, which package kube builds.
func (c *cluster) apply(objects ...kube.Object) {
	c.world.t.Helper()
	check(c.world.t, c.Apply(c.world.t.Context(), c.namespace, objects...))
}

func (c *cluster) delete(objects ...kube.Object) {
	c.world.t.Helper()
	check(c.world.t, c.Delete(c.world.t.Context(), c.namespace, objects...))
}

// deploy applies a ClusterIP Service with a ready pod at port 8080 of each address.
func (c *cluster) deploy(name string, addresses ...string) {
	c.world.t.Helper()
	slice := kube.Slice(name)
	for _, address := range addresses {
		slice.Endpoints = append(slice.Endpoints, kube.Ready(address))
	}
	c.apply(slice, kube.Service(name))
}

// flags select this cluster and namespace, for watcher, plan and explain.
func (c *cluster) flags() []string {
	return []string{"--kubeconfig", c.Kubeconfig, "--cluster-id", c.id, "--allow-k8s-namespace", c.namespace}
}

// watcher starts a watcher of the namespace. Flags given here win over those
// that it sets, but more --allow-k8s-namespace flags add to the first.
func (c *cluster) watcher(writers string, flags ...string) *daemon {
	w := c.world
	w.t.Helper()
	watcher, err := w.binary().Watcher(w.logFile("watcher-"+c.id), append(append(c.flags(), "--writer", writers), flags...)...)
	check(w.t, err)
	return w.supervise(watcher)
}

// account returns a kubeconfig for a ServiceAccount with just these rights.
// Calling it again with the same name changes the rights.
func (c *cluster) account(name string, rules ...rbacv1.PolicyRule) string {
	t := c.world.t
	t.Helper()
	check(t, c.Grant(t.Context(), c.namespace, name, rules...))
	token, err := c.AccountToken(t.Context(), c.namespace, name)
	check(t, err)
	kubeconfig, err := c.KubeconfigFor(c.Address, token)
	check(t, err)
	return kubeconfig
}

// events is a condition: rollcall's Events on a Service are these, each once. One
// is given as its reason and a part of its message. The API server may add its own.
func (c *cluster) events(service string, want ...[2]string) func() error {
	return func() error {
		ours := metav1.ListOptions{FieldSelector: "source=rollcall,involvedObject.name=" + service}
		list, err := c.Client.CoreV1().Events(c.namespace).List(c.world.t.Context(), ours)
		if err != nil {
			return err
		}
		var got []string
		for _, e := range list.Items {
			got = append(got, fmt.Sprintf("%s %s x%d on %s: %s", e.Type, e.Reason, e.Count, e.InvolvedObject.Kind, e.Message))
		}
		for _, event := range want {
			matches := func(line string) bool { return containsAll(line, "Warning "+event[0]+" x1 on Service", event[1]) }
			if len(got) != len(want) || !slices.ContainsFunc(got, matches) {
				return fmt.Errorf("the Events of %s are %q, want %q", service, got, want)
			}
		}
		return nil
	}
}
