package e2e

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

// restorableCluster is privateCluster with an etcd of its own.
func (w *world) restorableCluster(id string) (*cluster, *kube.Etcd) {
	w.t.Helper()
	etcd := w.etcdIn(w.t.TempDir())
	server, err := kube.Start(w.t.Context(), w.dir, etcd)
	check(w.t, err)
	w.t.Cleanup(server.Kill)
	return (&cluster{Cluster: server, world: w, id: id}).in(w.namespace), etcd
}

func (w *world) etcdIn(dir string) *kube.Etcd {
	w.t.Helper()
	etcd, err := kube.StartEtcd(w.t.Context(), dir)
	check(w.t, err)
	w.t.Cleanup(etcd.Kill)
	return etcd
}

// restoredBeside starts the same cluster a second time, from a backup taken now.
func (c *cluster) restoredBeside(etcd *kube.Etcd) *cluster {
	w := c.world
	w.t.Helper()
	backup, err := etcd.Backup(w.dir)
	check(w.t, err)
	server, err := c.StartOn(w.t.Context(), w.etcdIn(backup))
	check(w.t, err)
	w.t.Cleanup(server.Kill)
	return &cluster{Cluster: server, world: w, id: c.id, namespace: c.namespace}
}

// advancePast writes objects that no watcher reads, until this cluster's resource
// version is above the other's.
func (c *cluster) advancePast(other *cluster) {
	c.world.t.Helper()
	for target := other.advance(); c.advance() <= target; {
		continue
	}
}

// advance makes one write, and returns its resource version.
func (c *cluster) advance() int {
	t := c.world.t
	t.Helper()
	filler := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "filler-"}}
	created, err := c.Client.CoreV1().ConfigMaps(c.namespace).Create(t.Context(), filler, metav1.CreateOptions{})
	check(t, err)
	version, err := strconv.Atoi(created.ResourceVersion)
	check(t, err)
	return version
}
