package e2e

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/hashicorp/consul/api"
)

func consistent() *api.QueryOptions { return &api.QueryOptions{RequireConsistent: true} }

// instances returns a Consul service's instances with their nodes and checks,
// ordered by address, port, node and ID.
func (w *world) instances(service string) []*api.ServiceEntry {
	w.t.Helper()
	var entries []*api.ServiceEntry
	eventually(w.t, func() (err error) {
		entries, _, err = w.consul.Client.Health().Service(service, "", false, consistent())
		return err
	})
	slices.SortFunc(entries, func(a, b *api.ServiceEntry) int {
		return cmp.Or(cmp.Compare(a.Service.Address, b.Service.Address), cmp.Compare(a.Service.Port, b.Service.Port),
			cmp.Compare(a.Node.Node, b.Node.Node), cmp.Compare(a.Service.ID, b.Service.ID))
	})
	return entries
}

// describe gives "192.0.2.1:8080 passing", with "unchecked" for no check.
func describe(entry *api.ServiceEntry) string {
	status := "unchecked"
	if len(entry.Checks) > 0 {
		status = entry.Checks.AggregatedStatus()
	}
	return net.JoinHostPort(entry.Service.Address, strconv.Itoa(entry.Service.Port)) + " " + status
}

// has is a condition: the service has exactly these instances, as describe
// gives them, in any order.
func (w *world) has(service string, want ...string) func() error {
	return func() error {
		var got []string
		for _, entry := range w.instances(service) {
			got = append(got, describe(entry))
		}
		return sameSet("instances of "+service, want, got)
	}
}

// await waits until has holds, and returns the instances.
func (w *world) await(service string, want ...string) []*api.ServiceEntry {
	w.t.Helper()
	eventually(w.t, w.has(service, want...))
	return w.instances(service)
}

func sameSet(what string, want, got []string) error {
	want, got = slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))
	if slices.Equal(want, got) {
		return nil
	}
	return fmt.Errorf("%s (-want +got):\n%s", what, gocmp.Diff(want, got, cmpopts.EquateEmpty()))
}

// catalog holds every instance but Consul's own, by "NODE/ID".
type catalog map[string]*api.ServiceEntry

// catalog reads the whole catalog, indexes included.
func (w *world) catalog() catalog {
	w.t.Helper()
	services, _, err := w.consul.Client.Catalog().Services(consistent())
	check(w.t, err)
	delete(services, "consul")
	all := catalog{}
	for service := range services {
		all.add(w.instances(service))
	}
	return all
}

func (c catalog) add(entries []*api.ServiceEntry) catalog {
	for _, entry := range entries {
		c[entry.Node.Node+"/"+entry.Service.ID] = entry
	}
	return c
}

// expectUntouched fails if an instance in before, its check or its node has
// been written since. Other instances may have come and gone.
func (w *world) expectUntouched(before catalog) {
	w.t.Helper()
	if len(before) == 0 {
		w.t.Fatal("there is no instance to compare")
	}
	after := w.catalog()
	for key, entry := range before {
		if diff := gocmp.Diff(entry, after[key]); diff != "" {
			w.t.Fatalf("%s was written (-before +after):\n%s", key, diff)
		}
	}
}

// nodes returns the names of the nodes that are not Consul's servers.
func (w *world) nodes() (names []string) {
	w.t.Helper()
	nodes, _, err := w.consul.Client.Catalog().Nodes(consistent())
	check(w.t, err)
	for _, node := range nodes {
		if _, agent := node.Meta["consul-network-segment"]; !agent {
			names = append(names, node.Node)
		}
	}
	return names
}

// keys returns the KV keys under rollcall/.
func (w *world) keys() []string {
	w.t.Helper()
	keys, _, err := w.consul.Client.KV().Keys("rollcall/", "", consistent())
	check(w.t, err)
	return keys
}

// register adds an instance as an operator would. It leaves an existing node as it is.
func (w *world) register(node string, service *api.AgentService) {
	w.t.Helper()
	_, err := w.consul.Client.Catalog().Register(&api.CatalogRegistration{
		Node: node, Address: "127.0.0.1", SkipNodeUpdate: true, Service: service,
	}, nil)
	check(w.t, err)
}

func (w *world) raftIndex() uint64 {
	w.t.Helper()
	index, err := w.consul.RaftIndex()
	check(w.t, err)
	return index
}
