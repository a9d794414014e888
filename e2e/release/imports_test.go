package release

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

func importing(name string) kube.ServiceOption { return kube.Annotation("rollcall/import", name) }

// registerDatabase gives the Consul name db one instance, on a VM.
func (s *site) registerDatabase(address string) {
	s.t.Helper()
	_, err := s.consul.Client.Catalog().Register(&api.CatalogRegistration{
		Node: "vm", Address: address, Service: &api.AgentService{Service: "db", Port: 5432},
	}, nil)
	check(s.t, err)
}

// awaitImports waits until a cluster's imported slices have exactly these addresses, in order.
func (s *site) awaitImports(cluster string, want ...string) {
	s.t.Helper()
	eventually(s.t, func() error {
		list, err := s.kube.Client.DiscoveryV1().EndpointSlices(s.namespace(cluster)).List(s.t.Context(), metav1.ListOptions{
			LabelSelector: discoveryv1.LabelManagedBy + "=rollcall",
		})
		check(s.t, err)
		var got []string
		for _, slice := range list.Items {
			for _, endpoint := range slice.Endpoints {
				got = append(got, endpoint.Addresses...)
			}
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			return fmt.Errorf("cluster %s imports %q, want %q", cluster, got, want)
		}
		return nil
	})
}

// Imported slices belong to a cluster's ID, and the API server is shared, so each
// importing cluster is named after its site.

func TestAWatcherThatCannotImportFromAReleasedWriterGoesOnExporting(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, current *version) {
		if _, err := os.Stat(filepath.Join(released.dir, "proto/rollcall/v1/import.proto")); err == nil {
			t.Skip("the release has imports")
		}
		s := newSite(t, released, current)
		east := s.name
		s.registerDatabase("192.0.2.9")
		s.apply(east, kube.Service("orders", importing("db")), kube.Slice("web", kube.Ready("192.0.2.1")), kube.Service("web"))
		s.startWriter(released)
		watcher := s.startWatcher(current, east, "--import")
		s.awaitInstances(east, "web 192.0.2.1:8080 passing")
		eventually(t, func() error {
			if log := watcher.Log(); !strings.Contains(log, "cannot import") || !strings.Contains(log, "upgrade it, and start it with --serve-imports") {
				return fmt.Errorf("the watcher does not say why it cannot import:\n%s", log)
			}
			if scrape(t, watcher)["rollcall_watcher_import_problems"].GetMetric()[0].GetGauge().GetValue() != 1 {
				return fmt.Errorf("the watcher of %s does not count the problem", east)
			}
			return nil
		})

		s.apply(east, kube.Slice("web", kube.Ready("192.0.2.2")))
		s.awaitInstances(east, "web 192.0.2.2:8080 passing")
		expectOneSnapshot(t, watcher)
		s.awaitImports(east)

		// What the log asks for is enough, with no restart of the watcher.
		s.writer.Args = append(s.writer.Args, "--serve-imports")
		s.replace(s.writer, current)
		s.awaitImports(east, "192.0.2.9")
		s.awaitInstances(east, "web 192.0.2.2:8080 passing")
	})
}

func TestAReleasedWatcherWorksWithAWriterThatServesImports(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, current *version) {
		s := newSite(t, released, current)
		east := s.name
		s.apply("west", kube.Slice("web", kube.Ready("192.0.2.1")), kube.Service("web"))
		s.registerDatabase("192.0.2.9")
		s.apply(east, kube.Service("orders", importing("db")))
		s.startWriter(current, "--serve-imports")
		watcher := s.startWatcher(released, "west")
		s.startWatcher(current, east, "--import")
		s.awaitInstances("west", "web 192.0.2.1:8080 passing")
		s.awaitImports(east, "192.0.2.9")

		s.apply("west", kube.Slice("web", kube.Ready("192.0.2.2")))
		s.awaitInstances("west", "web 192.0.2.2:8080 passing")
		expectOneSnapshot(t, watcher)

		// The released CLI reads a cluster that has an account of its imports.
		s.awaitStatus(current, east, "importing", func(c *rollcallv1.Cluster) bool { return c.GetStream().GetImports().GetEndpoints() == 1 })
		if output := s.command(released, "status"); !strings.Contains(output, "west") || !strings.Contains(output, east) {
			t.Errorf("status does not show both clusters:\n%s", output)
		}
	})
}
