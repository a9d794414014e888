package migration

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/internal/testbed/sim/model"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/metrics"
	"github.com/rollcall/rollcall/writer/internal/record"
	"github.com/rollcall/rollcall/writer/internal/store"
)

func warnings(t *testing.T, dc *fixture.Consul, rec record.Record, hello *rollcallv1.Hello, services ...*rollcallv1.ServiceUpdate) []string {
	return examine(t, dc, rec, hello, services...).Warnings
}

func examine(t *testing.T, dc *fixture.Consul, rec record.Record, hello *rollcallv1.Hello, services ...*rollcallv1.ServiceUpdate) Findings {
	client, limits := consul.New(dc.Connection, func(error) {}), desired.Limits{Cluster: "east", MaxInstances: 100}
	env := &cluster.Env{Env: &store.Env{Consul: client, Log: slog.New(slog.DiscardHandler), Metrics: metrics.New(nil)}, ReapHold: time.Hour}
	inbox := desired.NewInbox(limits)
	for _, request := range fixture.Snapshot(1, services...) {
		fixture.Must(t, inbox.Receive(request))
	}
	snapshot, _ := inbox.Drain()
	rec.Lease.TTL = time.Hour
	p, err := cluster.PreviewSnapshot(t.Context(), env, rec, hello, limits, func() (desired.Update, error) { return snapshot, nil })
	fixture.Must(t, err)
	first := FirstSync{Hello: hello, Node: firstNode, Want: snapshot.Services, Before: p.Before, Changes: p.Changes, Kept: p.Kept, PortChanges: p.PortChanges}
	all, err := first.Examine(t.Context(), client)
	fixture.Must(t, err)
	return all
}

const firstNode = "k8s-sync-east"

func TestADryRunWarnsOfAFirstSyncThatWouldGoWrong(t *testing.T) {
	for _, test := range []struct {
		node     string
		instance model.Service
		says     string
	}{
		{firstNode, fixture.Unmarked("web", "k8s", "192.0.2.1"), ""},
		{firstNode, fixture.Unmarked("web", "other", "192.0.2.1"), "Nothing would be adopted"},
		{firstNode, fixture.Unmarked("web-shop", "k8s", "192.0.2.1"), "would rename services"},
		{firstNode, fixture.Unmarked("web", "k8s", "203.0.113.1"), "would lose every instance"},
		{"elsewhere", fixture.Unmarked("web", "k8s", "192.0.2.1"), "--consul-node-name=elsewhere"},
		{"elsewhere", fixture.Unmarked("Web", "k8s", "192.0.2.1"), "it will fight"},
		{"elsewhere", fixture.Unmarked("web", "other", "192.0.2.1"), ""},
	} {
		dc, hello := fixture.Start(t), fixture.Hello()
		hello.Adoption = &rollcallv1.Adoption{SyncTag: "k8s"}
		dc.Register("server", model.Service{ID: consul.ServersService, Name: consul.ServersService}) // shows that nothing is hidden
		dc.Register(test.node, test.instance)
		got := warnings(t, dc, record.Record{}, hello, fixture.Service("web", "192.0.2.1"))
		if len(got) != min(len(test.says), 1) || !strings.Contains(strings.Join(got, ""), test.says) {
			t.Errorf("with %s %q on %s, the warnings are %q, want %q", test.instance.ID, test.instance.Tags, test.node, got, test.says)
		}
	}
}

func TestADryRunAllowsForRefusedServices(t *testing.T) {
	refused := func(service string) *rollcallv1.ServiceUpdate {
		return &rollcallv1.ServiceUpdate{Service: service, State: &rollcallv1.ServiceUpdate_Refusal{Refusal: &rollcallv1.Refusal{Reason: "refused"}}}
	}
	for name, test := range map[string]struct {
		instances []model.Service
		refused   string
		says      string
	}{
		"a frozen namespace is no rename": {[]model.Service{fixture.Marked("east", "bank/pay", "p1")}, "bank/*", ""},
		"a refused Service is no rename":  {[]model.Service{fixture.Marked("east", "bank/pay", "p1")}, "bank/pay", ""},
		"adoption would wait":             {[]model.Service{fixture.Unmarked("cart", "k8s", "192.0.2.9")}, "shop/cart", "1 instances of consul-k8s, such as"},
		"adoption has waited":             {[]model.Service{fixture.Marked("east", "shop/web", "w1"), fixture.Unmarked("web", "k8s", "192.0.2.9")}, "bank/pay", ""},
	} {
		dc, hello := fixture.Start(t), fixture.Hello()
		hello.Adoption = &rollcallv1.Adoption{SyncTag: "k8s"}
		dc.Register(firstNode, test.instances...)
		got := warnings(t, dc, record.Record{}, hello, fixture.Service("web", "192.0.2.1"), refused(test.refused))
		if len(got) != min(len(test.says), 1) || !strings.Contains(strings.Join(got, ""), test.says) {
			t.Errorf("%s: the warnings are %q, want %q", name, got, test.says)
		}
	}
}

func TestADryRunNamesTheServicesThatAHandoverWouldWaitFor(t *testing.T) {
	dc := fixture.Start(t)
	dc.Register(firstNode, fixture.Marked("east", "shop/cart", "c1"), fixture.Marked("east", "shop/web", "w1"),
		fixture.Marked("east", "moved/api", "a1"), fixture.Marked("east", "moved/pay", "p1"))
	rec := record.Record{Handover: record.Handover{From: "old", Since: time.Now()}}
	all := warnings(t, dc, rec, fixture.Hello(), fixture.Service("cart"), fixture.Service("web", "198.18.0.1"), fixture.Service("api", "198.18.0.2"), fixture.Service("pay"))
	if got := strings.Join(all, "\n"); !strings.HasPrefix(got, "2 Services, such as moved/pay, shop/cart, would have no ready endpoint") {
		t.Errorf("the warnings are %q", got)
	}
}
