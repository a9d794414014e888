package machine

import (
	"errors"
	"slices"
	"testing"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/keep"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

type reasons = map[keep.Reason]int

func TestWhenAHoldBegins(t *testing.T) {
	refusedFrom := func(from, to int) (services []*update) {
		for _, service := range many(from, to, "") {
			services = append(services, refused(service.GetService()))
		}
		return services
	}
	allWeb := func(services []*update) []*update {
		for _, service := range services {
			named("web", service)
		}
		return services
	}
	for name, test := range map[string]struct {
		before, after []*update
		want          reasons
	}{
		"ten are too few":                {many(0, 10, ""), nil, reasons{}},
		"eleven of eleven":               {many(0, 11, ""), nil, reasons{keep.Held: 11}},
		"half is too few":                {many(0, 22, ""), many(0, 11, ""), reasons{}},
		"more than half":                 {many(0, 23, ""), many(0, 11, ""), reasons{keep.Held: 12}},
		"lost names":                     {many(0, 11, "eu-"), many(0, 11, ""), reasons{keep.Held: 11}},
		"lost Services of one name":      {allWeb(many(0, 12, "")), allWeb(many(0, 1, "")), reasons{keep.Held: 11}},
		"a move off a name that stays":   {allWeb(many(0, 12, "")), append(allWeb(many(0, 1, "")), many(1, 12, "")...), reasons{}},
		"refusals do not outweigh":       {many(0, 50, ""), append(many(0, 8, ""), refusedFrom(20, 50)...), reasons{keep.Held: 12, keep.Refused: 30}},
		"a frozen namespace is no loss":  {many(0, 12, ""), []*update{refused("shop/*")}, reasons{keep.Refused: 12}},
		"a snapshot that only adds some": {many(0, 12, ""), many(0, 40, ""), reasons{}},
	} {
		s := newStream(t)
		s.snapshot(test.before...)
		s.snapshot(test.after...)
		fixture.Equal(t, name, s.kept(), test.want)
	}
}

func TestWhatDeltasAskForIsNotHeldEvenIfItsRemovalFails(t *testing.T) {
	s := newStream(t)
	s.snapshot(many(0, 12, "")...)
	var removals []*update
	for _, service := range many(0, 12, "") {
		removals = append(removals, removed(service.GetService()))
	}
	s.refuse = func(plan.Change) error { return consul.ErrDenied }
	s.delta(removals...)
	s.snapshot()
	fixture.Equal(t, "kept", s.kept(), reasons{})
	s.refuse = nil
	s.wait(2 * time.Second)
	fixture.Equal(t, "removals", len(s.settle()), 12)
}

func TestWhatARecordLeavesOutWaitsAnewAndNeverGoesEarly(t *testing.T) {
	s := newStream(t)
	s.snapshot(many(0, record.MaxWaits+20, "")...)
	s.snapshot()
	s.wait(time.Hour)
	s.reconnect("")
	fixture.Equal(t, "removals", len(s.snapshot()), record.MaxWaits)
	fixture.Equal(t, "kept", s.kept(), reasons{keep.Held: 20})
}

// Release 0.1.0 stored only the start of a hold. Its new names make the loss no more than half.
func TestAHoldWithoutAListGoesOn(t *testing.T) {
	s := newStream(t)
	s.snapshot(many(0, 11, "eu-")...)
	s.snapshot(many(0, 11, "")...)
	s.Record.Held = nil
	s.reconnect("")
	s.expect(s.snapshot(many(0, 11, "")...))
}

// With --on-stale=keep nothing else asks for the snapshot.
func TestAWaitOutlastsItsTimeWhileTheViewIsInDoubt(t *testing.T) {
	s := newStream(t)
	s.snapshot(fixture.Service("web", "192.0.2.1"))
	s.Record.Handover = record.Handover{From: "old", Since: s.Now}
	s.reconnect("")
	s.expect(s.snapshot())
	s.Doubted = s.Now.Add(time.Second)
	s.wait(time.Hour)
	s.expect(s.settle())
	fixture.Equal(t, "asked", s.Status().Asked, s.Now)
	s.expect(s.snapshot(), "REMOVE 192.0.2.1 passing")
}

// Release 0.2.0 stored a reap of a handover that way.
func TestAHandoverWithoutAStartKeepsNothing(t *testing.T) {
	s := newStream(t)
	s.snapshot(fixture.Service("web", "192.0.2.1"))
	s.Record.Handover = record.Handover{From: "old", Index: s.index}
	s.reconnect("")
	s.expect(s.snapshot(), "REMOVE 192.0.2.1 passing")
}

func TestServicesThatShareANameEachAdoptTheirOwn(t *testing.T) {
	s := newStream(t)
	s.register("web", "192.0.2.1")
	s.register("web", "192.0.2.2")
	s.register("web", "192.0.2.9")
	s.register("legacy", "192.0.2.1")
	s.reconnect("k8s")
	s.expect(s.snapshot(fixture.Service("web", "192.0.2.1"), named("web", fixture.Service("canary", "192.0.2.2"))),
		"ADOPT 192.0.2.1 passing", "ADOPT 192.0.2.2 passing", "REMOVE 192.0.2.9 passing")
	fixture.Equal(t, "the canary's", s.stored.Of("shop/canary")[0].ID, "web-192.0.2.2")
	fixture.Equal(t, "kept", s.kept(), reasons{keep.Leftover: 1})
}

func TestARefusalWithoutANameMayOwnAnythingInItsNamespace(t *testing.T) {
	s := newStream(t)
	s.register("web", "192.0.2.1")
	s.register("web", "192.0.2.9")
	s.register("cart", "192.0.2.2")
	s.reconnect("k8s")
	s.expect(s.snapshot(fixture.Service("web", "192.0.2.1"), refused("shop/cart")), "ADOPT 192.0.2.1 passing")
	fixture.Equal(t, "kept", s.kept(), reasons{keep.Refused: 2})
	s.Step(Reap{})
	s.expect(s.settle())
	s.expect(s.delta(fixture.Service("cart", "192.0.2.2")), "ADOPT 192.0.2.2 passing", "REMOVE 192.0.2.9 passing")
	fixture.Equal(t, "adopted tag", s.Record.Adopted.Tag, "k8s")
}

func TestARefusalWithANameHasThePeersChecksFollowItsPods(t *testing.T) {
	s, cart := newStream(t), refused("shop/cart")
	cart.GetRefusal().ConsulName, cart.GetRefusal().ListsBackends = "cart", true
	s.register("cart", "192.0.2.2")
	s.register("legacy", "192.0.2.9")
	s.reconnect("k8s")
	s.expect(s.snapshot(cart), "HEALTH 192.0.2.2 critical")
	fixture.Equal(t, "kept", s.kept(), reasons{keep.Refused: 1, keep.Leftover: 1})
}

func TestADeletedServiceLeavesNoLeftover(t *testing.T) {
	s, cart := newStream(t), refused("shop/cart")
	cart.GetRefusal().ConsulName = "cart"
	s.register("cart", "192.0.2.2")
	s.register("legacy", "192.0.2.9")
	s.reconnect("k8s")
	s.expect(s.snapshot(cart))
	s.expect(s.delta(removed("shop/cart")), "REMOVE 192.0.2.2 passing")
	fixture.Equal(t, "kept", s.kept(), reasons{keep.Leftover: 1})
}

// behindAnUnreadyBalancer returns the Service web, with one ready pod.
func behindAnUnreadyBalancer(pod string) *update {
	web := fixture.Service("web", "192.0.2.1")
	web.Endpoints[0].Ready, web.Endpoints[0].Kind = false, rollcallv1.EndpointKind_ENDPOINT_KIND_LOAD_BALANCER
	web.Endpoints = append(web.Endpoints, &rollcallv1.Endpoint{Kind: catalog.Backend, Address: pod, Ready: true})
	return web
}

func TestADeletedServiceLeavesWhatItsNamesakeMayOwn(t *testing.T) {
	s, old := newStream(t), refused("shop/old")
	old.GetRefusal().ConsulName = "web"
	s.register("web", "192.0.2.9")
	s.reconnect("k8s")
	s.expect(s.snapshot(behindAnUnreadyBalancer("192.0.2.9"), old), "ADD 192.0.2.1 critical")
	s.expect(s.delta(removed("shop/old")))
	fixture.Equal(t, "kept", s.kept(), reasons{keep.Unreplaced: 1})
}

func TestAReapFollowsAnInstanceToItsNewOwner(t *testing.T) {
	s := newStream(t)
	s.register("web", "192.0.2.9")
	s.reconnect("k8s")
	s.expect(s.snapshot())
	s.refuse = func(plan.Change) error { return errors.New("refused") }
	s.Step(Reap{})
	s.expect(s.settle(), "REMOVE 192.0.2.9 passing")
	s.delta(behindAnUnreadyBalancer("192.0.2.9"))
	fixture.Equal(t, "kept", s.kept(), reasons{})
}

func TestTheEndOfARefusalBypassesNoHold(t *testing.T) {
	s := newStream(t)
	emptied := many(0, 11, "")
	for _, service := range emptied {
		s.register(service.GetDefinition().GetConsulName(), "192.0.2.1")
		service.Endpoints = nil
	}
	s.reconnect("k8s")
	s.expect(s.snapshot(append(emptied, refused("shop/cart"))...))
	s.expect(s.delta(removed("shop/cart")), slices.Repeat([]string{"HEALTH 192.0.2.1 critical"}, 11)...)
	fixture.Equal(t, "kept", s.kept(), reasons{keep.Held: 11})
}

// A per-port instance would go at a release, and take with it what consul-k8s had registered.
func TestAPerPortEndpointAdoptsNothing(t *testing.T) {
	s, perPort := newStream(t), fixture.Service("web", "192.0.2.1")
	perPort.Endpoints[0].PortName = "http"
	s.register("web-http", "192.0.2.1")
	s.reconnect("k8s")
	s.snapshot(perPort, fixture.Service("web-http", "192.0.2.1"))
	fixture.Equal(t, "adopted", s.stored.Of("shop/web-http")[0].ID, "web-http-192.0.2.1")
}

// A pod on the host's network has its node's address.
func TestABackendAtItsNodesAddressLeavesTheNodeItsGrace(t *testing.T) {
	s := newStream(t)
	game := func(endpoints ...*rollcallv1.Endpoint) *update {
		service := fixture.Service("game")
		service.Endpoints = endpoints
		return service
	}
	s.snapshot(game(&rollcallv1.Endpoint{Kind: catalog.NodePort, NodeName: "n1", Address: "192.0.2.1", Ready: true}))
	s.expect(s.snapshot(game(
		&rollcallv1.Endpoint{Kind: catalog.NodePort, NodeName: "n1", AddressUnknown: true, Ready: true},
		&rollcallv1.Endpoint{Kind: catalog.Backend, NodeName: "n1", Address: "192.0.2.1", Ready: true},
	)))
	fixture.Equal(t, "kept", s.kept(), reasons{keep.Blank: 1})
}

func TestAnIngressIsNotTakenForAPodThatHasGone(t *testing.T) {
	s, ingress, pods := newStream(t), fixture.Service("web", "203.0.113.1"), fixture.Service("web", "192.0.2.1")
	ingress.Endpoints[0].Kind, pods.Endpoints[0].NodeName = catalog.Ingress, "n1"
	s.snapshot(ingress)
	s.refuse = refuseAdditions(consul.ErrDenied)
	s.expect(s.snapshot(pods), "ADD 192.0.2.1 passing")
	fixture.Equal(t, "kept", s.kept(), reasons{keep.Unreplaced: 1})
}

func TestADeltaAsksForNoLossThatTheSnapshotBeforeItHasCaused(t *testing.T) {
	s, emptied := newStream(t), many(0, 12, "")
	s.snapshot(many(0, 12, "")...)
	for _, service := range emptied {
		service.Endpoints[0].Kind = catalog.Backend
	}
	delta := &rollcallv1.SyncRequest{Message: &rollcallv1.SyncRequest_Delta{Delta: &rollcallv1.Delta{Sequence: 3, Services: emptied[:2]}}}
	s.expect(s.receive(append(fixture.Snapshot(2, emptied...), delta)...))
	fixture.Equal(t, "kept", s.kept(), reasons{keep.Held: 12})
}

func TestAHandMadeEndpointOfARefusedServiceIsNotTakenForAnIngress(t *testing.T) {
	s, web := newStream(t), refused("shop/web")
	s.snapshot(fixture.Service("web", "192.0.2.1", "192.0.2.2"))
	web.GetRefusal().ListsBackends, web.Endpoints = true, []*rollcallv1.Endpoint{{Kind: catalog.Backend, Address: "192.0.2.1", Ready: true}}
	s.expect(s.delta(web), "HEALTH 192.0.2.2 critical")
}

func TestALoadBalancersOldAddressIsGoneOnceItHasAnother(t *testing.T) {
	s := newStream(t)
	at := func(address string) *update {
		web := fixture.Service("web", address)
		web.Endpoints[0].Kind = rollcallv1.EndpointKind_ENDPOINT_KIND_LOAD_BALANCER
		return web
	}
	s.snapshot(at("203.0.113.1"))
	s.refuse = refuseAdditions(consul.ErrDenied)
	s.expect(s.snapshot(at("203.0.113.2")), "ADD 203.0.113.2 passing", "HEALTH 203.0.113.1 critical")
}

func TestAnotherPortAtTheSameSharedAddressIsNoChangeOfKind(t *testing.T) {
	on := func(port uint32) *rollcallv1.ServiceUpdate {
		update := fixture.Service("web", "203.0.113.1")
		e := update.Endpoints[0]
		e.Kind, e.Port, e.Ready, e.RefKind, e.RefName = rollcallv1.EndpointKind_ENDPOINT_KIND_INGRESS, port, false, "", ""
		update.Endpoints = append(update.Endpoints, &rollcallv1.Endpoint{Kind: catalog.Backend, RefKind: rules.SharedBackend, Address: e.GetAddress()})
		return update
	}
	s := newStream(t)
	s.snapshot(on(80))
	s.expect(s.snapshot(on(443)), "ADD 203.0.113.1 critical", "REMOVE 203.0.113.1 critical")
}

func TestARefusedLoadBalancersAddressIsGoneOnlyIfItHasAnother(t *testing.T) {
	for address, want := range map[string][]string{"": nil, "203.0.113.1": nil, "203.0.113.2": {"HEALTH 203.0.113.1 critical"}} {
		s, before, after := newStream(t), fixture.Service("web", "203.0.113.1"), refused("shop/web")
		before.Endpoints[0].Kind = rollcallv1.EndpointKind_ENDPOINT_KIND_LOAD_BALANCER
		after.GetRefusal().ListsBackends, after.Endpoints = true, []*rollcallv1.Endpoint{
			{Kind: catalog.Backend, RefKind: rules.SharedBackend, Address: "192.0.2.80", Ready: true},
			{Kind: catalog.Backend, RefKind: rules.BalancerBackend, Address: address, AddressUnknown: address == "", Ready: true},
		}
		s.snapshot(before)
		s.expect(s.delta(after), want...)
	}
}
