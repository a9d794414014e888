package release

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/hashicorp/consul/api"
)

func consistent() *api.QueryOptions { return &api.QueryOptions{RequireConsistent: true} }

// catalog returns every instance but Consul's own by "NODE/ID", with its node,
// its checks and their indexes.
func (s *site) catalog() map[string]*api.ServiceEntry {
	s.t.Helper()
	names, _, err := s.consul.Client.Catalog().Services(consistent())
	check(s.t, err)
	delete(names, "consul")
	all := map[string]*api.ServiceEntry{}
	for name := range names {
		entries, _, err := s.consul.Client.Health().Service(name, "", false, consistent())
		check(s.t, err)
		for _, entry := range entries {
			all[entry.Node.Node+"/"+entry.Service.ID] = entry
		}
	}
	return all
}

// awaitInstances waits until exactly these instances have a cluster's mark. Each
// is given as "web 192.0.2.1:8080 passing".
func (s *site) awaitInstances(cluster string, want ...string) {
	s.t.Helper()
	want = slices.Sorted(slices.Values(want))
	eventually(s.t, func() error {
		var got []string
		for _, entry := range s.catalog() {
			if entry.Service.Meta["rollcall-cluster"] == cluster {
				got = append(got, describeInstance(entry))
			}
		}
		slices.Sort(got)
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			return fmt.Errorf("instances of cluster %s (-want +got):\n%s", cluster, diff)
		}
		return nil
	})
}

func describeInstance(entry *api.ServiceEntry) string {
	status := "unchecked"
	if len(entry.Checks) > 0 {
		status = entry.Checks.AggregatedStatus()
	}
	return entry.Service.Service + " " + net.JoinHostPort(entry.Service.Address, strconv.Itoa(entry.Service.Port)) + " " + status
}
