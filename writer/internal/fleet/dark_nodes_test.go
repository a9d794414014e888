package fleet

import (
	"net/http"
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/internal/testbed/sim/model"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/guard"
	"github.com/rollcall/rollcall/writer/internal/record"
)

func TestReadingNodesLeavesOpenWhatItCannotTell(t *testing.T) {
	const vm = "/v1/catalog/node-services/vm"
	for name, test := range map[string]struct {
		fault func(*testing.T, *fixture.Consul)
		want  map[string]bool
	}{
		"no fault": {func(*testing.T, *fixture.Consul) {}, map[string]bool{"web": true, "db": true, "a": false, "b": false, "c": false, "d": false, "e": false}},
		"a node that cannot be read": {
			func(_ *testing.T, dc *fixture.Consul) { dc.Break(vm, fixture.Down) },
			map[string]bool{"db": true},
		},
		"an instance that comes with a critical check, after the checks were read": {
			func(t *testing.T, dc *fixture.Consul) {
				dc.Break(vm, func(request *http.Request, consul http.RoundTripper) (*http.Response, error) {
					fixture.Must(t, dc.Edit(
						model.Op{Service: &model.ServiceOp{Verb: "set", Node: "vm", Service: model.Service{ID: "a", Name: "a"}}},
						model.Op{Check: &model.CheckOp{Verb: "set", Check: model.Check{Node: "vm", ID: "a", Status: "critical", ServiceID: "a", ServiceName: "a"}}}))
					return consul.RoundTrip(request)
				})
			},
			map[string]bool{"web": true, "db": true, "b": false, "c": false, "d": false, "e": false},
		},
	} {
		fixture.Run(t, name, func(t *testing.T, dc *fixture.Consul) {
			dc.Register("vm", model.Service{ID: "web", Name: "web"})
			dc.Register("other", model.Service{ID: "db", Name: "db"})
			test.fault(t, dc)
			served, err := servedByNode(t.Context(), consul.New(dc.Connection, func(error) {}), guard.FleetOf(nil), record.Entry{},
				[]string{"a", "b", "c", "d", "db", "e", "web"})
			fixture.Must(t, err)
			fixture.Equal(t, "served", served, test.want)
		})
	}
}
