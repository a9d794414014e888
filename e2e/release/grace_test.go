package release

import (
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

// A writer that got an endpoint without an address would reject it.
func TestAReleasedWriterIsSentNoBlankAddress(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, current *version) {
		s := newSite(t, released, current)
		s.apply("east", kube.Service("pending", kube.LoadBalancer()), kube.Service("lb", kube.LoadBalancer("203.0.113.1")))
		s.startWriter(released)
		s.startWatcher(current, "east")
		s.awaitInstances("east", "lb 203.0.113.1:80 passing")
		if rejections := s.awaitStatus(current, "east", "synced", isSynced).GetStream().GetRejections(); len(rejections) > 0 {
			t.Errorf("the writer rejects %v", rejections)
		}

		flags := []string{"--kubeconfig", s.kube.Kubeconfig, "--allow-k8s-namespace", s.namespace("east"), "--cluster-id", "east"}
		if plan := s.command(current, append([]string{"plan"}, flags...)...); !strings.HasPrefix(plan, "Plan: 1 kept") {
			t.Errorf("the plan has more than its summary:\n%s", plan)
		}
		if explained := s.command(current, append([]string{"explain", "lb"}, flags...)...); !strings.Contains(explained, "Consul has exactly these") {
			t.Errorf("explain does not show what Consul has:\n%s", explained)
		}
	})
}
