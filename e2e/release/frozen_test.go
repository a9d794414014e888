package release

import (
	"errors"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

// A released writer would end the stream at a frozen namespace, and reap one that is left out.
func TestAReleasedWriterIsSentNoSnapshotWhileANamespaceIsFrozen(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, current *version) {
		s := newSite(t, released, current)
		shop, bank := s.namespace("east"), s.namespace("bank")
		s.apply("east", kube.Service("web", kube.LoadBalancer("203.0.113.1")))
		s.apply("bank", kube.Service("pay", kube.LoadBalancer("203.0.113.2")))
		s.startWriter(released)
		first := s.startWatcher(released, "east", "--allow-k8s-namespace", bank)
		s.awaitInstances("east", "pay 203.0.113.2:80 passing", "web 203.0.113.1:80 passing")
		check(t, first.Stop())

		role := []rbacv1.PolicyRule{kube.Read("", "services"), kube.Read("discovery.k8s.io", "endpointslices")}
		check(t, s.kube.GrantIn(t.Context(), shop, shop, "watcher", role...))
		token, err := s.kube.AccountToken(t.Context(), shop, "watcher")
		check(t, err)
		kubeconfig, err := s.kube.KubeconfigFor(s.kube.Address, token)
		check(t, err)
		uid := s.awaitStatus(current, "east", "known", func(*rollcallv1.Cluster) bool { return true }).GetUid()
		s.apply("east", kube.Service("web", kube.LoadBalancer("203.0.113.3")))
		watcher := s.startWatcher(current, "east", "--allow-k8s-namespace", bank, "--kubeconfig", kubeconfig, "--cluster-uid", uid, "--lease-ttl=3s")
		eventually(t, func() error {
			if !strings.Contains(watcher.Log(), "cannot freeze single namespaces") {
				return errors.New("the watcher does not warn")
			}
			return nil
		})
		s.awaitStatus(current, "east", "stale", func(c *rollcallv1.Cluster) bool { return c.GetState() == rollcallv1.LeaseState_LEASE_STATE_STALE })
		s.awaitInstances("east", "pay 203.0.113.2:80 passing", "web 203.0.113.1:80 passing")

		check(t, s.kube.GrantIn(t.Context(), bank, shop, "watcher", role...))
		s.awaitInstances("east", "pay 203.0.113.2:80 passing", "web 203.0.113.3:80 passing")
		s.awaitStatus(current, "east", "live", func(c *rollcallv1.Cluster) bool { return c.GetState() == rollcallv1.LeaseState_LEASE_STATE_LIVE })
	})
}
