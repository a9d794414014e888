package release

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

func TestAReleasedWriterTakesEveryChoiceButOwnTags(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, current *version) {
		s := newSite(t, released, current)
		pod := kube.Ready("192.0.2.1")
		pod.Hostname = new("web-0")
		s.apply("east", kube.Slice("web", pod), kube.Service("web", kube.Annotation("rollcall/hostname-tag", "true"),
			kube.Annotation("rollcall/per-port", "true"), kube.Annotation("rollcall/port-tags.http", "own")),
			kube.Service("virtual", kube.Annotation("rollcall/address", "cluster-ip")))
		virtual, err := s.kube.Client.CoreV1().Services(s.namespace("east")).Get(t.Context(), "virtual", metav1.GetOptions{})
		check(t, err)
		s.startWriter(released)
		watcher := s.startWatcher(current, "east", "--extra-tag=eu")
		s.awaitInstances("east", "web 192.0.2.1:8080 passing", "web-http 192.0.2.1:8080 passing", "virtual "+virtual.Spec.ClusterIP+":80 passing")
		check(t, s.hasTags(map[string]string{"web": "k8s eu", "web-http": "k8s eu", "virtual": "k8s eu"}))
		if !strings.Contains(watcher.Log(), "no tags per port") {
			t.Error("the watcher does not warn")
		}
		plan, needsAttention, err := s.run(current, "plan", "--writer", s.writer.Address, "--kubeconfig", s.kube.Kubeconfig,
			"--allow-k8s-namespace", s.namespace("east"), "--cluster-id", "east", "--extra-tag=eu")
		if err != nil || !needsAttention || !strings.Contains(plan, "no tags per port") {
			t.Errorf("the plan does not warn: %v\n%s", err, plan)
		}

		s.writes.take()
		s.replace(s.writer, current)
		eventually(t, func() error {
			return s.hasTags(map[string]string{"web": "k8s eu web-0", "web-http": "k8s own eu web-0", "virtual": "k8s eu"})
		})
		// The servers that are tested drop a check's type, so only the request shows it.
		if writes := strings.Join(s.writes.take(), "\n"); strings.Contains(writes, "virtual") || !strings.Contains(writes, `"Type":"kubernetes-readiness"`) {
			t.Errorf("the upgrade should write only the instances of web, with typed checks:\n%s", writes)
		}
	})
}

// hasTags checks the tags of every instance, by Consul name.
func (s *site) hasTags(want map[string]string) error {
	for _, entry := range s.catalog() {
		if name := entry.Service.Service; !slices.Equal(entry.Service.Tags, strings.Fields(want[name])) {
			return fmt.Errorf("%s has the tags %q, want %q", name, entry.Service.Tags, want[name])
		}
	}
	return nil
}
