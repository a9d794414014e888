package release

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

func TestInstancesAreFilteredByAddressAtAReleasedWriter(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, current *version) {
		s := newSite(t, released, current)
		s.apply("east", kube.Slice("web", kube.Ready("192.0.2.1"), kube.Ready("192.0.2.2")), kube.Service("web"))
		s.startWriter(released)
		s.startWatcher(current, "east")
		s.awaitStatus(current, "east", "synced", isSynced)
		if output := s.command(current, "instances", "--address", "192.0.2.2"); !strings.Contains(output, "pod-192-0-2-2") || strings.Contains(output, "192.0.2.1") {
			t.Errorf("instances prints:\n%s", output)
		}
		if output := s.command(current, "status", "--output", "wide"); !strings.Contains(output, "LAST-CHANGE") {
			t.Errorf("status prints:\n%s", output)
		}
	})
}

func TestAReleasedCLITakesNoRefusedClusterForOneThatSyncs(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, current *version) {
		s := newSite(t, released, current)
		policy := filepath.Join(s.dir, "policy.yaml")
		check(t, os.WriteFile(policy, []byte("clusters: [{match: west}]"), 0o600))
		s.apply("east", kube.Service("web"))
		s.startWriter(current, "--policy-file", policy)
		s.startWatcher(released, "east")
		eventually(t, func() error {
			output, needsAttention, err := s.run(current, "status", "--writer", s.writer.Address)
			if err == nil && (!needsAttention || !strings.Contains(output, "east (policy)")) {
				return fmt.Errorf("status prints:\n%s", output)
			}
			return err
		})
		if output, _, err := s.run(released, "status", "--writer", s.writer.Address); err != nil || strings.Contains(output, "INSTANCES") {
			t.Errorf("the released status prints %q, with error %v", output, err)
		}
		if output, _, err := s.run(released, "status", "east", "--writer", s.writer.Address); !strings.Contains(fmt.Sprint(output, err), "no record in Consul") {
			t.Errorf("the released status of the cluster prints %q, with error %v", output, err)
		}
	})
}
