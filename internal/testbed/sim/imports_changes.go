package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/rollcall/rollcall/internal/testbed/sim/model"
)

const (
	// sharedName is exported by every cluster, and imported by every cluster.
	sharedName = "web"
	vmNodes    = 3
	// jobs are enough names for a hold.
	jobs = 14
)

// vmNames are those that Services import. The others, which only --to-k8s sees, are
// in mixed case, in need of mapping, and unfit for DNS.
var (
	vmNames      = []string{"db", "cache", sharedName}
	otherVMNames = []string{"Queue", "3scale", "no_dns"}
)

// importChanges are what the users of a cluster do.
var importChanges = actions{
	"change what is imported": onObject(func(s *service, rng *random) { s.imports = newImportSpec(rng) }),
	"stop importing, or slip": onObject(func(s *service, rng *random) {
		s.imports = pick(rng, importSpec{}, importSpec{http: vmNames[0], invalid: true})
	}),
	"lose or regain all pods": onCluster(func(c *cluster, rng *random) {
		s, pods := c.services[0], 2
		if len(s.alive()) > 0 {
			pods = 0
		}
		s.roll(rng, 0, pods)
		s.roll(rng, 1, 0)
	}),
}

func newImportSpec(rng *random) importSpec {
	return importSpec{http: pick(rng, vmNames...), admin: pick(rng, "", "", "Cache"), tag: pick(rng, "", "", "blue"), failover: rng.oneIn(3)}
}

// vmChanges are what happens in Consul beside the clusters.
var vmChanges = actions{
	"register a VM":   func(w *world, rng *random) { w.edit(newVM(pick(rng, vmNames...), rng)...) },
	"register a name": func(w *world, rng *random) { w.edit(newVM(pick(rng, otherVMNames...), rng)...) },
	"deregister a VM": onVM(func(i instance, _ *random) []model.Op { return i.op("delete") }),
	"replace a VM":    onVM(func(i instance, rng *random) []model.Op { return append(i.op("delete"), newVM(i.Name, rng)...) }),
	"change a VM's health": onVM(func(i instance, rng *random) []model.Op {
		return []model.Op{vmCheck(i.node, i.Service, pick(rng, api.HealthPassing, api.HealthWarning, api.HealthCritical, api.HealthCritical))}
	}),
	"change a VM node's health": func(w *world, rng *random) {
		w.edit(vmCheck(vmNode(rng.below(vmNodes)), model.Service{}, pick(rng, api.HealthPassing, api.HealthPassing, api.HealthCritical)))
	},
}

func vmNode(n int) string { return fmt.Sprint("vm", n) }

func (w *world) registerVMs(rng *random) {
	for n := range vmNodes {
		w.edit(model.Op{Node: &model.NodeOp{Verb: "set", Node: model.Node{Name: vmNode(n), Address: fmt.Sprintf("198.19.%d.100", n)}}})
	}
	for _, name := range []string{"db", "db", "db", "cache", pick(rng, vmNames...), pick(rng, otherVMNames...)} {
		w.edit(newVM(name, rng)...)
	}
}

// newVM registers an instance, or replaces one. No two nodes share an address, so
// an instance that ACLs hide says nothing of one that they show.
func newVM(name string, rng *random) []model.Op {
	node, n := rng.below(vmNodes), 1+rng.below(4)
	plain := fmt.Sprintf("198.19.%d.%d", node, n)
	address := pick(rng, plain, plain, plain, plain, "", fmt.Sprintf("2001:db8::%d:%d", node+1, n), pick(rng, "vm.example", "127.0.0.1"))
	return vm(vmNode(node), model.Service{
		ID: fmt.Sprint(name, "-", n), Name: name, Address: address, Port: pick(rng, 5432, 5432, 5432, 5433), Tags: []string{pick(rng, "blue", "green")},
	}, pick(rng, api.HealthPassing, api.HealthPassing, api.HealthCritical))
}

func vm(node string, row model.Service, status string) []model.Op {
	return append(instance{node: node, Service: row}.op("set"), vmCheck(node, row, status))
}

// vmCheck sets the check of an instance, or for the zero value that of the node.
func vmCheck(node string, row model.Service, status string) model.Op {
	return model.Op{Check: &model.CheckOp{Verb: "set", Check: model.Check{
		Node: node, ID: "check:" + row.ID, Status: status, ServiceID: row.ID, ServiceName: row.Name,
	}}}
}

func onVM(edit func(instance, *random) []model.Op) action {
	return func(w *world, rng *random) {
		rows := w.consul.State().Services
		keys := slices.DeleteFunc(slices.Collect(maps.Keys(rows)), func(key model.Key) bool { return !strings.HasPrefix(key.Node, "vm") })
		slices.SortFunc(keys, func(a, b model.Key) int { return strings.Compare(a.String(), b.String()) })
		if len(keys) > 0 {
			key := pick(rng, keys...)
			w.edit(edit(instance{Service: rows[key], node: key.Node}, rng)...)
		}
	}
}

// editJobs sets or deletes an instance of each of many names, at once.
func (w *world) editJobs(verb string) {
	var ops []model.Op
	for n := range jobs {
		name := fmt.Sprint("job", n)
		ops = append(ops, instance{node: vmNode(0), Service: model.Service{ID: name, Name: name, Port: 80}}.op(verb)...)
	}
	w.edit(ops...)
}
