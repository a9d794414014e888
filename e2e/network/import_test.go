package network

import (
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

func TestImportsCarryRequests(t *testing.T) {
	s := newSite(t)
	t.Run("ClusterIP", s.testClusterIP)
	t.Run("Headless", s.testHeadless)
	t.Run("Failover", s.testFailover)
}

func importing(name string) kube.ServiceOption { return kube.Annotation("rollcall/import", name) }

func (s *site) testClusterIP(t *testing.T) {
	const host = "db.shop.svc.cluster.local."
	// Neither port is the Service's port or its target port.
	one, two := startBackend(t, "db-1", "198.18.0.11", 5432), startBackend(t, "db-2", "198.18.0.12", 5433)
	s.register(t, "legacy_db", one, two)
	apply(t, s.east, kube.Service("db", importing("legacy_db")))
	eventually(t, s.client.reaches(host, "db-1", "db-2"))

	one.sick.Store(true)
	eventually(t, s.client.reaches(host, "db-2"))
	two.sick.Store(true)
	eventually(t, s.client.reaches(host, refused))
	check(t, s.client.reaches(two.hostPort(), "db-2")())

	one.sick.Store(false)
	eventually(t, s.client.reaches(host, "db-1"))
	apply(t, s.east, kube.Service("db"))
	eventually(t, s.client.reaches(host, refused))
}

func (s *site) testHeadless(t *testing.T) {
	const host = "cache.shop.svc.cluster.local."
	one, two := startBackend(t, "cache-1", "198.18.0.21", 6379), startBackend(t, "cache-2", "198.18.0.22", 6379)
	s.register(t, "cache", one, two)
	cache := kube.Service("cache", importing("cache"), kube.Headless)
	cache.Spec.Ports[0].Port = 6379
	apply(t, s.east, cache)
	eventually(t, s.client.resolves(t.Context(), host, one.hostPort(), two.hostPort()))

	one.sick.Store(true)
	eventually(t, s.client.resolves(t.Context(), host, two.hostPort()))
	check(t, s.client.reaches(host+":6379", "cache-2")())
}

func (s *site) testFailover(t *testing.T) {
	const host = "web.shop.svc.cluster.local."
	east, west := startBackend(t, "east", "198.18.0.31", 8080), startBackend(t, "west", "198.18.0.32", 8080)
	web := kube.Service("web", importing("web"), kube.Annotation("rollcall/import-when", "no-local-endpoints"))
	apply(t, s.east, kube.Slice("web", kube.Ready(east.address)), web)
	apply(t, s.west, kube.Slice("web", kube.Ready(west.address)), web)
	eventually(t, s.passes("web", 2))
	eventually(t, s.client.reaches(host, "east"))

	apply(t, s.east, kube.Slice("web", kube.NotReady(east.address)))
	eventually(t, s.client.reaches(host, "west"))

	// Each now imports from the other, and neither keeps an unready pod in use.
	apply(t, s.west, kube.Slice("web", kube.NotReady(west.address)))
	eventually(t, s.client.reaches(host, refused))
	apply(t, s.west, kube.Slice("web", kube.Ready(west.address)))
	eventually(t, s.client.reaches(host, "west"))

	apply(t, s.east, kube.Slice("web", kube.Ready(east.address)))
	eventually(t, s.client.reaches(host, "east"))
}
