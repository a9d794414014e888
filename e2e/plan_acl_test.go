package e2e

import (
	"testing"

	"github.com/hashicorp/consul/api"
)

func TestPlanSaysWhatACLsHidFromIt(t *testing.T) {
	t.Parallel()
	w := newGuardedWorld(t)
	c := w.cluster("east")
	c.deploy("web", "192.0.2.1")
	narrow, allSeeing := w.writerHolding(exportingPolicy(t)), w.writerHolding(shippedPolicy(t))
	plan := func(writer *daemon) result {
		return w.cli(writer.Address)(append([]string{"plan", "--adopt", "--consul-node-name=k8s-sync"}, c.flags()...)...)
	}
	plan(narrow).exits(t, 0, "1 added")

	c.registerAsConsulK8s("web", "192.0.2.9", "k8s", func(r *api.CatalogRegistration) { r.Node, r.ID = "west", "" })
	plan(narrow).exits(t, 3, "could not see everything", `"web"`, "node_prefix")

	// Now the tag is also on an instance that the token can read.
	c.registerAsConsulK8s("web", "192.0.2.1", "k8s")
	plan(narrow).exits(t, 3, "could not see everything", `"web"`, "1 adopted")
	if seen := plan(allSeeing).exits(t, 3, `Node "west"`); containsAll(seen.stdout, "could not see") {
		t.Errorf("a token that reads all nodes is said to be blind:\n%s", seen.stdout)
	}
}
