package cluster

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"
	"pgregory.net/rapid"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/internal/testbed/sim/model"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// preview also checks that nothing is written.
func preview(t *testing.T, dc *fixture.Consul, hello *rollcallv1.Hello, services ...*rollcallv1.ServiceUpdate) *Preview {
	env, inbox := newEnv(dc), desired.NewInbox(limits)
	sendSnapshot(t, inbox, 1, services...)
	snapshot, _ := inbox.Drain()
	rec, before := takeFence(t, env).Record, dc.Index()
	p, err := PreviewSnapshot(t.Context(), env, rec, hello, limits, snapshot)
	fixture.Must(t, err)
	fixture.Equal(t, "Raft index", dc.Index(), before)
	return p
}

// The values are few, so that one stream meets what another has left.
var (
	names     = rapid.SampledFrom([]string{"api", "db", "web"})
	addresses = rapid.SliceOfDistinct(rapid.SampledFrom([]string{"192.0.2.1", "192.0.2.2", "192.0.2.3"}), rapid.ID)
	nodes     = rapid.SampledFrom([]string{firstNode, "shared"})
)

func drawStream(t *rapid.T) (hello *rollcallv1.Hello, services []*rollcallv1.ServiceUpdate) {
	hello = fixture.Hello()
	hello.NodeName, hello.NodeCapacity = strings.TrimPrefix(nodes.Draw(t, "node"), firstNode), rapid.Uint32Range(0, 3).Draw(t, "capacity")
	if rapid.Bool().Draw(t, "adopts") {
		hello.Adoption = &rollcallv1.Adoption{SyncTag: "k8s"}
	}
	for _, name := range rapid.SliceOfDistinct(names, rapid.ID).Draw(t, "Services") {
		service := fixture.Service(name, addresses.Draw(t, "addresses")...)
		service.GetDefinition().ConsulName = rapid.SampledFrom([]string{name, name, "web", "consul"}).Draw(t, "name") // The last is refused.
		service.GetDefinition().Weight = rapid.Uint32Range(1, 2).Draw(t, "weight")
		for _, endpoint := range service.Endpoints {
			endpoint.Ready = rapid.Bool().Draw(t, "ready")
		}
		services = append(services, service)
	}
	return hello, services
}

func describe(changes []plan.Change) (described []*rollcallv1.Change) {
	plan.Sort(changes)
	for _, change := range changes {
		described = append(described, change.Proto("east"))
	}
	return described
}

// Nothing here waits, so it needs no fake clock.
func TestADryRunGivesTheChangesThatSyncCommits(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		dc := fixture.Start(t)
		for range 3 {
			for _, address := range addresses.Draw(r, "registered by consul-k8s") {
				dc.Register(nodes.Draw(r, "on"), fixture.Unmarked(names.Draw(r, "as"), "k8s", address))
			}
			hello, services := drawStream(r)
			foreseen := preview(t, dc, hello, services...)

			var committed []plan.Change
			env := newEnv(dc)
			env.Committed = func(_ string, changes []plan.Change) { committed = append(committed, changes...) }
			l, stop := startLoop(t, env, hello, services...)
			fixture.Is(t, stop(), context.Canceled)
			want := []any{describe(committed), l.Report.Rejections(), len(l.Report.Status().Summary.Leftovers)}
			got := []any{describe(foreseen.Changes), foreseen.Rejections, len(foreseen.Leftovers)}
			if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
				r.Fatalf("changes, rejections and leftovers (-sync +dry run):\n%s", diff)
			}
		}
	})
}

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
		{"elsewhere", fixture.Unmarked("web", "other", "192.0.2.1"), ""},
	} {
		dc, hello := fixture.Start(t), fixture.Hello()
		hello.Adoption = &rollcallv1.Adoption{SyncTag: "k8s"}
		dc.Register(test.node, test.instance)
		got := preview(t, dc, hello, fixture.Service("web", "192.0.2.1")).Warnings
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
		got := preview(t, dc, hello, fixture.Service("web", "192.0.2.1"), refused(test.refused)).Warnings
		if len(got) != min(len(test.says), 1) || !strings.Contains(strings.Join(got, ""), test.says) {
			t.Errorf("%s: the warnings are %q, want %q", name, got, test.says)
		}
	}
}

func TestADryRunNamesTheServicesThatAHandoverWouldWaitFor(t *testing.T) {
	dc, inbox := fixture.Start(t), desired.NewInbox(limits)
	dc.Register(firstNode, fixture.Marked("east", "shop/cart", "c1"), fixture.Marked("east", "shop/web", "w1"),
		fixture.Marked("east", "moved/api", "a1"), fixture.Marked("east", "moved/pay", "p1"))
	sendSnapshot(t, inbox, 1, fixture.Service("cart"), fixture.Service("web", "198.18.0.1"), fixture.Service("api", "198.18.0.2"), fixture.Service("pay"))
	snapshot, _ := inbox.Drain()
	env := newEnv(dc)
	rec := takeFence(t, env).Record
	rec.Handover = record.Handover{From: "old", Since: time.Now()}
	p, err := PreviewSnapshot(t.Context(), env, rec, fixture.Hello(), limits, snapshot)
	fixture.Must(t, err)
	fixture.Equal(t, "held instances", p.Held, 3)
	if got := strings.Join(p.Warnings, "\n"); !strings.HasPrefix(got, "2 Services, such as moved/pay, shop/cart, have no ready endpoint") {
		t.Errorf("the warnings are %q", got)
	}
}
