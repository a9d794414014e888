package e2e

import (
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
)

func TestTheChartGrantsRightsOnPodsOnlyForGates(t *testing.T) {
	t.Parallel()
	granted := []string{"pods list,watch", "pods/status patch"}
	for _, c := range []struct {
		values, component, flags string
		rights                   []string
	}{
		{"", "watcher", "readiness-gates= readiness-gate-timeout=", nil},
		{"cluster: {readinessGates: true}", "watcher", "readiness-gates=true readiness-gate-timeout=10m", granted},
		{"cluster: {readinessGates: true, readinessGateTimeout: 0}, syncCatalog: {enabled: true}", "sync-catalog", "readiness-gate-timeout=0", granted},
		// An upgrade with --reuse-values has none of the keys that a release lacked.
		{"cluster: {readinessGates: true, readinessGateTimeout: null}", "watcher", "readiness-gates=true readiness-gate-timeout=", granted},
	} {
		t.Run(c.values, func(t *testing.T) {
			objects := chartWith(t, "{"+c.values+"}")
			expectFlags(t, objects.flags(t, c.component), c.flags)
			var rights []string
			for name := range objects["ClusterRole"] {
				for _, rule := range objectIn[rbacv1.Role](t, objects, "ClusterRole", name).Rules {
					if resources := strings.Join(rule.Resources, ","); strings.Contains(resources, "pods") {
						rights = append(rights, resources+" "+strings.Join(rule.Verbs, ","))
					}
				}
			}
			check(t, sameSet("rights on pods", c.rights, rights))
		})
	}
}
