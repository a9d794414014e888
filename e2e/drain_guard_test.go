package e2e

import (
	"fmt"
	"slices"
	"testing"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// fillerServices returns so many Services that the guard of their cluster's drain reads nodes, and not names.
func fillerServices(address string) (services []*rollcallv1.ServiceUpdate) {
	for n := range 510 {
		services = append(services, service(fmt.Sprint("many-", n), address))
	}
	return services
}

func servicesNamed(address string, names ...string) (services []*rollcallv1.ServiceUpdate) {
	for _, name := range names {
		services = append(services, service(name, address))
	}
	return services
}

// bareInstance registers an instance, and sets no check.
func (w *world) bareInstance(node, id, name string) {
	w.t.Helper()
	_, err := w.consul.Client.Raw().Write("/v1/catalog/register", map[string]any{
		"Node": node, "Address": "192.0.2.99", "SkipNodeUpdate": true, "Service": map[string]string{"ID": id, "Service": name},
	}, nil, nil)
	check(w.t, err)
}

func TestTheGuardJudgesManyNamesAsItDoesOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	writer := w.writer()
	rollcall := w.cli(writer.Address)
	served := []string{"vm", "no-check", "other-case", "one-of-two", "on-own-node", "odd-node", "in-b"}
	dark := []string{"alone", "critical", "warning", "odd-status", "node-down", "second-check", "renamed", "drained-in-b", "unready-in-b"}
	// No other cluster has the many names, so that the guard reads every node.
	w.connect(writer.Address, hello("a")).snapshot(slices.Concat(fillerServices("192.0.2.1"), servicesNamed("192.0.2.1", slices.Concat(served, dark)...))...).awaitAck()
	inB := servicesNamed("192.0.2.2", "unready-in-b", "drained-in-b", "in-b")
	inB[0].Endpoints[0].Ready = false
	w.connect(writer.Address, hello("b")).snapshot(inB...).awaitAck()
	rollcall("drain", "b", "--service", "default/drained-in-b").exits(t, 0)

	w.vm("vm", "192.0.2.10", 80, "passing")
	w.vm("critical", "192.0.2.10", 80, "critical")
	w.vm("warning", "192.0.2.10", 80, "warning")
	w.vm("odd-status", "192.0.2.10", 80, "unknown")
	w.vm("Other-Case", "192.0.2.10", 80, "passing")
	w.vm("one-of-two", "192.0.2.10", 80, "critical")
	w.vm("one-of-two", "192.0.2.10", 81, "passing")
	w.bareInstance("vm-192.0.2.10", "no-check", "no-check")
	w.bareInstance("k8s-sync-a", "guest", "on-own-node")
	w.bareInstance("rack 1/vm?#%", "odd-node", "odd-node")
	w.vm("node-down", "192.0.2.11", 80, "passing")
	w.setCheck("vm-192.0.2.11", "", "critical")
	w.vm("second-check", "192.0.2.12", 80, "passing")
	_, err := w.consul.Client.Raw().Write("/v1/catalog/register", map[string]any{
		"Node": "vm-192.0.2.12", "SkipNodeUpdate": true,
		"Check": map[string]string{"CheckID": "maintenance", "Name": "maintenance", "ServiceID": "second-check-80", "Status": "critical"},
	}, nil, nil)
	check(t, err)
	w.vm("renamed", "192.0.2.13", 80, "passing")
	w.bareInstance("vm-192.0.2.13", "renamed-80", "something-else") // Its passing check keeps the old name.

	for _, name := range dark {
		rollcall("drain", "a", "--dry-run", "--service", "default/"+name).exits(t, 1, "no passing instance anywhere of "+name)
	}
	for _, name := range served {
		rollcall("drain", "a", "--dry-run", "--service", "default/"+name).exits(t, 0, "1 instance set critical")
	}
	var drained []string
	answer := decoded[rollcallv1.DrainResponse](t, rollcall("drain", "a", "--dry-run", "--keep-last", "--output", "json").exits(t, 0))
	for _, change := range answer.GetProgress().GetChanges() {
		drained = append(drained, change.GetInstance().GetConsulName())
	}
	check(t, sameSet("drained names", served, drained))
}

func TestTheGuardOfManyNamesDoesNotGuessWhatACLsHide(t *testing.T) {
	t.Parallel()
	w := newGuardedWorld(t)
	w.vm("many-0", "192.0.2.9", 80, "passing")
	blind := w.writerHolding(exportingPolicy(t))
	w.connect(blind.Address, hello("a")).snapshot(fillerServices("192.0.2.1")...).awaitAck().leave()
	w.cli(blind.Address)("drain", "a", "--keep-last", "--dry-run").exits(t, 1, "ACLs may be hiding", `node_prefix ""`)
	w.cli(w.writerHolding(shippedPolicy(t)).Address)("drain", "a", "--keep-last", "--dry-run").exits(t, 0, "1 instance set critical")
}
