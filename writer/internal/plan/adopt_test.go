package plan

import (
	"maps"
	"slices"
	"testing"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// putUnmarked registers an instance in the namespace "a", as consul-k8s does.
func (n *fakeNode) putUnmarked(name, address string) {
	n.put(consul.Service{
		ID: name + "-" + address, Name: name, Address: address, Port: 8080, Tags: []string{"k8s"},
		Meta: map[string]string{"external-source": "kubernetes", "external-k8s-ns": "a"},
	})
}

func (n *fakeNode) adopt(want map[string]*desired.Service) (changes []Change, leftovers int) {
	inv, planner := n.read(ours)
	matched, left, _ := Match(slices.Collect(maps.Values(inv.Node(node).Adoptable)), want)
	for name, service := range want {
		p := planner.Service(service, matched[name])
		changes = slices.Concat(changes, p.Writes, p.Removals)
	}
	n.apply(changes)
	return changes, len(left)
}

func TestServicesThatShareANameEachAdoptTheirOwn(t *testing.T) {
	n := newNode(t)
	for _, address := range []string{"192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.9"} {
		n.putUnmarked("web", address)
	}
	changes, _ := n.adopt(map[string]*desired.Service{
		"a/blue":  wanted(ours, "a/blue", pod("192.0.2.1", true), pod("192.0.2.3", true)),
		"a/green": wanted(ours, "a/green", pod("192.0.2.2", true), pod("192.0.2.3", false)),
	})
	expectChanges(t, changes,
		"ADD 192.0.2.3 critical", "ADOPT 192.0.2.1 passing", "ADOPT 192.0.2.2 passing", "ADOPT 192.0.2.3 passing", "REMOVE 192.0.2.9 ")
}

func TestARefusedServiceAdoptsAndRemovesNothing(t *testing.T) {
	n := newNode(t)
	n.putUnmarked("web", "192.0.2.1")
	if changes, leftovers := n.adopt(map[string]*desired.Service{"a/web": {}}); len(changes) != 0 || leftovers != 0 {
		t.Errorf("%d changes and %d leftovers", len(changes), leftovers)
	}
}

func TestReleaseKeepsAnInstanceThatLooksLikeAPerPortOne(t *testing.T) {
	n := newNode(t)
	n.putUnmarked("web-http", "192.0.2.1")
	perPort := pod("192.0.2.1", true)
	perPort.PortName = "http"
	namesake := &catalog.Shared{Cluster: ours, Service: "a/web-http", Name: "web-http", Tags: []string{"k8s"}, Weight: 1}
	n.adopt(map[string]*desired.Service{"a/web": wanted(ours, "a/web", perPort), "a/web-http": wantedAs(namesake, pod("192.0.2.1", true))})

	n.apply(Unmark(ours, node, n.contents()))
	if ids := slices.Collect(maps.Keys(n.services)); !slices.Equal(ids, []string{"web-http-192.0.2.1"}) {
		t.Errorf("the release left %q", ids)
	}
}

// A refusal has no Consul name, so any instance in its namespace may be that Service's.
func TestAdoptionWaitsForARefusedService(t *testing.T) {
	for _, refused := range []string{"a/green", "a/*"} {
		// The name "web" is also that of a/blue, which is described.
		for _, name := range []string{"legacy", "web"} {
			t.Run(refused+" as "+name, func(t *testing.T) {
				n := newNode(t)
				n.putUnmarked(name, "192.0.2.9")
				n.put(consul.Service{
					ID: "dead", Name: "dead", Address: "192.0.2.8", Tags: []string{"k8s"},
					Meta: map[string]string{"external-source": "kubernetes", "external-k8s-ns": "b"},
				})
				in := liveInput(t)
				in.Stored, _ = n.read(ours)
				in.Adoption = AdoptionOf("k8s", in.Layout, record.Adoption{})
				blue := wanted(ours, "a/blue")
				in.Receive(desired.Update{Snapshot: 1, Taken: epoch, Services: map[string]*desired.Service{"a/blue": blue, refused: {}}})
				p := settle(t, in)
				fixture.Equal(t, "recorded adoption", in.Record.Adopted, record.Adoption{})
				expectChanges(t, p.Changes())
				in.Committed(p, Stage{}, nil, in.Now)

				in.Goal = GoalReap
				expectChanges(t, decide(t, in).Changes(), "REMOVE 192.0.2.8 ")

				in.Goal = GoalSync
				green := wantedAs(&catalog.Shared{Cluster: ours, Service: "a/green", Name: name, Tags: []string{"k8s"}, Weight: 1}, pod("192.0.2.9", true))
				in.Receive(desired.Update{Snapshot: 2, Taken: epoch, Services: map[string]*desired.Service{"a/blue": blue, "a/green": green}})
				expectChanges(t, settle(t, in).Changes(), "ADOPT 192.0.2.9 passing")
			})
		}
	}
}

func TestADepartedEndpointGoesOnceTheRefusalBesideItEnds(t *testing.T) {
	in, n := liveInput(t), newNode(t)
	n.putUnmarked("web", "192.0.2.9")
	in.Stored, _ = n.read(ours)
	in.Adoption = AdoptionOf("k8s", in.Layout, record.Adoption{})
	in.Receive(desired.Update{Snapshot: 1, Taken: epoch, Services: map[string]*desired.Service{"a/web": wanted(ours, "a/web"), "a/broken": {}}})
	in.Committed(settle(t, in), Stage{}, nil, in.Now)

	in.Receive(deltaOf("a/broken", nil))
	expectChanges(t, settle(t, in).Changes(), "REMOVE 192.0.2.9 ")
}

// What has waited beside a refusal was not there for the snapshot's hold and graces.
func TestTheEndOfARefusalBypassesNoHoldOrGrace(t *testing.T) {
	endRefusal := func(t *testing.T, snapshot services) *Input {
		in, n := liveInput(t), newNode(t)
		for _, want := range snapshot {
			n.putUnmarked(want.Shared.Name, "192.0.2.9")
		}
		in.Stored, _ = n.read(ours)
		in.Adoption, in.AddressGrace = AdoptionOf("k8s", in.Layout, record.Adoption{}), time.Minute
		snapshot["a/broken"] = &desired.Service{}
		in.Receive(desired.Update{Snapshot: 1, Taken: epoch, Services: snapshot})
		in.Committed(settle(t, in), Stage{}, nil, in.Now)
		in.Receive(deltaOf("a/broken", nil))
		return in
	}
	t.Run("hold", func(t *testing.T) {
		in := endRefusal(t, manyServices("", ""))
		expectChanges(t, settle(t, in).Changes())
		_, held := in.Held()
		fixture.Equal(t, "held", held, 11)
	})
	t.Run("grace", func(t *testing.T) {
		blank := wanted(ours, "a/web", &rollcallv1.Endpoint{Kind: rollcallv1.EndpointKind_ENDPOINT_KIND_LOAD_BALANCER, AddressUnknown: true, Port: 8080, Ready: true})
		blank.Wanted, blank.Blank = nil, blank.Wanted
		in := endRefusal(t, services{"a/web": blank})
		expectChanges(t, settle(t, in).Changes(), "ADD 192.0.2.9 passing", "REMOVE 192.0.2.9 ")
		fixture.Equal(t, "in their grace", in.InGrace(), 1)
	})
}
