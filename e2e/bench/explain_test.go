package bench

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/internal/testbed/stack"
	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

// namespaceOf puts the even Services into one namespace, and the odd ones into namespaces of 15.
func namespaceOf(n int) string {
	if n%2 == 0 {
		return namespace
	}
	return fmt.Sprint("team-", n/30)
}

// site is a synced cluster whose Services have one endpoint each.
type site struct {
	*deployment
	cluster  *cluster
	services int
}

func newSite(b *testing.B, services int) *site {
	s := &site{deployment: newDeployment(b), cluster: startCluster(b)}
	b.Cleanup(s.cluster.stop)
	s.start(s.cluster)
	s.growTo(services)
	return s
}

// growTo adds Services while the watcher is stopped, and returns when Consul has them.
func (s *site) growTo(services int) {
	check(s.b, s.watcher.Stop())
	for n := s.services; n < services; n++ {
		if n%30 == 1 {
			check(s.b, s.cluster.Apply(s.b.Context(), "", kube.Namespace(namespaceOf(n))))
		}
	}
	check(s.b, inParallel(s.b, 8, services-s.services, func(ctx context.Context, n int) error {
		n += s.services
		_, err := s.cluster.Client.CoreV1().Services(namespaceOf(n)).Create(ctx, kube.Service(serviceName(n), kube.Headless), metav1.CreateOptions{})
		if err == nil {
			_, err = s.cluster.Client.DiscoveryV1().EndpointSlices(namespaceOf(n)).Create(ctx, slice(serviceName(n), n, 1), metav1.CreateOptions{})
		}
		return err
	}))
	s.services = services
	check(s.b, s.watcher.Restart())
	s.awaitSync()
}

// command times the binary from its start to its exit, and fails unless it prints want.
func (s *site) command(want string, args ...string) time.Duration {
	cmd := exec.CommandContext(s.b.Context(), string(s.binary), append(args, "--writer", s.writer.Address, "--kubeconfig", s.cluster.Kubeconfig)...)
	cmd.Env = stack.Environ()
	var (
		out []byte
		err error
	)
	took := timed(func() { out, err = cmd.CombinedOutput() })
	if err != nil || !strings.Contains(string(out), want) {
		s.b.Fatalf("rollcall %q does not say %q: %v\n%.2000s", args, want, err, out)
	}
	return took
}

// reportExplain has the site take turns with a small one.
func (s *site) reportExplain(few *site) {
	for _, shape := range []struct {
		work, name string
		turns      int
	}{
		{"`explain` of a Service in a namespace of 15, among %d", namespaceOf(1) + "/" + serviceName(1), 21},
		{"The same in a namespace with half of the %d", namespaceOf(0) + "/" + serviceName(0), 9},
		{"The same by its Consul name, among %d", serviceName(1), 5},
	} {
		var here, there samples
		for range shape.turns {
			here.add(s.command("Consul has exactly these", "explain", shape.name))
			there.add(few.command("Consul has exactly these", "explain", shape.name))
		}
		reportRatio(sprintf(shape.work, s.services), here.median(), sprintf("that among %d", few.services), there.median(), 1.2)
	}
}

// BenchmarkExplainAndPlan grows one cluster for all its rows.
func BenchmarkExplainAndPlan(b *testing.B) {
	few, many := newSite(b, 30), newSite(b, shrunk(3_000))
	many.reportExplain(few)
	many.growTo(shrunk(medium))
	many.reportExplain(few)
	many.reportPlan()
}
