package plan

import (
	"errors"
	"fmt"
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

type services = map[string]*desired.Service

func exported(service, consulName string, endpoints ...*rollcallv1.Endpoint) *desired.Service {
	return wantedAs(&catalog.Shared{Cluster: ours, Service: service, Name: consulName, Weight: 1}, endpoints...)
}

// rebuilt is a cluster that has just taken over an ID.
type rebuilt struct {
	*Input
	t    *testing.T
	node *fakeNode
}

// handOver puts the old cluster's Services in Consul, and takes in the new one's snapshot.
func handOver(t *testing.T, old, snapshot services) rebuilt {
	r := rebuilt{liveInput(t), t, newNode(t)}
	r.node.sync(ours, old)
	r.Stored, _ = r.node.read(ours)
	r.Record.Handover = record.Handover{From: "old", Since: epoch}
	r.Receive(desired.Update{Snapshot: 1, Taken: epoch, Services: snapshot})
	return r
}

// expect commits the next plan, which must have the given changes.
func (r rebuilt) expect(changes ...string) {
	r.t.Helper()
	p := settle(r.t, r.Input)
	expectChanges(r.t, p.Changes(), changes...)
	r.node.apply(p.Writes.Fresh, p.Removals(nil).Fresh)
	r.Stored, _ = r.node.read(ours)
	r.Committed(p, Stage{}, nil, r.Now)
}

func TestOutgoingInstancesStayUntilTheirTimeIsUpOnACurrentView(t *testing.T) {
	unready := services{"a/web": exported("a/web", "web", pod("198.18.0.1", false))}
	r := handOver(t, services{"a/web": exported("a/web", "web", pod("192.0.2.1", true))}, unready)
	r.expect("ADD 198.18.0.1 critical")
	fixture.Equal(t, "outgoing", r.Outgoing(), 1)

	r.Now = epoch.Add(r.ReapHold)
	r.Renewed, r.Doubted = r.Now, r.Now.Add(-time.Second)
	r.expect()
	r.Receive(desired.Update{Snapshot: 2, Taken: r.Now, Services: unready})
	r.expect("REMOVE 192.0.2.1 passing")
	fixture.Equal(t, "outgoing", r.Outgoing(), 0)
}

func TestADrainCoversOutgoingInstances(t *testing.T) {
	r := handOver(t, services{"a/web": exported("a/web", "web", pod("192.0.2.1", true))}, services{"a/web": exported("a/web", "web")})
	r.expect()
	r.Record.Drains = record.Drains{{By: "admin/ops"}}
	r.expect("HEALTH 192.0.2.1 critical")
}

func TestOutgoingInstancesTakeNoRoomAndOutlastARejection(t *testing.T) {
	r := handOver(t,
		services{"a/web": exported("a/web", "web", pod("192.0.2.1", true)), "a/db": exported("a/db", "db", pod("192.0.2.2", true))},
		services{"a/web": exported("a/web", "web", pod("198.18.0.1", true)), "a/db": exported("a/db", "db", pod("198.18.0.2", true), pod("198.18.0.3", true))})
	r.MaxInstances = 2
	r.expect("ADD 198.18.0.1 passing", "REMOVE 192.0.2.1 passing")
	fixture.Equal(t, "Services planned again", len(settle(t, r.Input).Services), 0)

	r.Receive(deltaOf("a/db", exported("a/db", "db", pod("198.18.0.2", true))))
	r.expect("ADD 198.18.0.2 passing", "REMOVE 192.0.2.2 passing")
}

// manyServices are enough for a hold. Each has a ready pod, unless network is empty.
func manyServices(prefix, network string) services {
	all := services{}
	for i := range 11 {
		service := fmt.Sprint("a/s", i)
		all[service] = exported(service, fmt.Sprint(prefix, "s", i))
		if network != "" {
			all[service] = wantedAs(all[service].Shared, pod(fmt.Sprint(network, i+1), true))
		}
	}
	return all
}

func TestOneReapRemovesOutgoingInstancesThatAreHeld(t *testing.T) {
	r := handOver(t, manyServices("", "192.0.2."), manyServices("", ""))
	r.expect()
	r.Goal = GoalReap
	fixture.Equal(t, "removals", len(settle(t, r.Input).Changes()), 11)
}

func TestToReapLostServicesSparesThoseThatWait(t *testing.T) {
	old := manyServices("", "192.0.2.")
	old["shop/web"] = exported("shop/web", "web", &rollcallv1.Endpoint{Address: "203.0.113.1", Port: 80, Ready: true})
	r := handOver(t, old, services{"shop/web": exported("shop/web", "web")})
	r.expect()
	r.Goal = GoalReap
	reaping := settle(t, r.Input).Changes()
	fixture.Equal(t, "removals", len(reaping), 11)
	fixture.Equal(t, "web is among them", slices.ContainsFunc(reaping, func(c Change) bool { return c.Old.Name == "web" }), false)
}

func TestANewClusterThatLacksThePrefixLeavesTheHeldNamesPassing(t *testing.T) {
	r := handOver(t, manyServices("eu-", "192.0.2."), manyServices("", "198.18.0."))
	changes := settle(t, r.Input).Changes()
	fixture.Equal(t, "changes but additions", len(slices.DeleteFunc(changes, func(c Change) bool { return c.Kind == Add })), 0)
	_, held := r.Held()
	fixture.Equal(t, "held", held, 11)
}

func TestAnUnreadyNodeDoesNotReplaceTheOldClustersNodeOfTheSameName(t *testing.T) {
	on := func(address string, ready bool) *desired.Service {
		return exported("a/web", "web", &rollcallv1.Endpoint{Kind: kindNodePort, NodeName: "worker-1", Address: address, Port: 30080, Ready: ready})
	}
	r := handOver(t, services{"a/web": on("192.0.2.1", true)}, services{"a/web": on("198.18.0.1", false)})
	r.expect()
	r.Receive(deltaOf("a/web", on("198.18.0.1", true)))
	r.expect("UPDATE 198.18.0.1 passing")
	fixture.Equal(t, "outgoing", r.Outgoing(), 0)

	// At the same address it is the same endpoint, of which the new cluster knows best.
	r = handOver(t, services{"a/web": on("192.0.2.1", true)}, services{"a/web": on("192.0.2.1", false)})
	r.expect("HEALTH 192.0.2.1 critical")
}

func TestAConsulNameThatMovesToAnotherServiceIsNeverDark(t *testing.T) {
	start := func() rebuilt {
		r := handOver(t, services{"a/web": exported("a/web", "web", pod("192.0.2.1", true))}, services{"b/web": exported("b/web", "web", pod("198.18.0.1", false))})
		r.expect("ADD 198.18.0.1 critical")
		r.expect()
		return r
	}
	r := start()
	r.Receive(deltaOf("b/web", exported("b/web", "web", pod("198.18.0.1", true))))
	failWrites(r.Input, settle(t, r.Input), consul.ErrDenied)
	r.expect()
	r.Now = r.retries.nextDue()
	r.Renewed = r.Now
	retry := settle(t, r.Input)
	r.node.apply(retry.Writes.Retried)
	r.Stored, _ = r.node.read(ours)
	r.Committed(retry, Stage{}, nil, r.Now)
	fixture.Equal(t, "unsettled", r.Unsettled(), true)
	r.expect("REMOVE 192.0.2.1 passing")

	r = start()
	r.Receive(deltaOf("b/web", nil))
	r.expect("REMOVE 192.0.2.1 passing", "REMOVE 198.18.0.1 critical")
}

func TestToReapLostServicesThatAreNowFrozenSparesThoseThatWait(t *testing.T) {
	old, web := manyServices("", "192.0.2."), exported("shop/web", "web")
	old["shop/web"] = exported("shop/web", "web", pod("203.0.113.1", true))
	r := handOver(t, old, services{"shop/web": web})
	r.expect()
	r.Receive(desired.Update{Snapshot: 2, Taken: epoch, Services: services{"shop/web": web, "a/*": {}}})
	r.expect()
	r.Goal = GoalReap
	expectChanges(t, settle(t, r.Input).Changes()) // It succeeds, since shop/web leaves the hold.
	r.Goal = GoalSync
	r.expect()

	r.Goal = GoalReap
	if _, err := Decide(*r.Input); !errors.Is(err, ErrOnlyRefusalsHeld) {
		t.Errorf("the error of a second reap is %v", err)
	}
}

// With --on-stale=keep nothing else asks for the snapshot.
func TestOverdueOutgoingInstancesAskForTheSnapshotThatTheyWaitFor(t *testing.T) {
	r := handOver(t, services{"a/web": exported("a/web", "web", pod("192.0.2.1", true))}, services{"a/web": exported("a/web", "web")})
	r.Record.Lease.OnStale, r.Record.Lease.ExpireAfter = record.Keep, 0
	r.expect()
	r.Now = epoch.Add(2 * r.Record.Lease.TTL)
	r.expect()
	fixture.Equal(t, "stale", r.Record.Stale(), true)
	r.Renewed = r.Now
	r.expect()
	fixture.Equal(t, "asked early", r.Asked(), time.Time{})

	r.Now = epoch.Add(r.ReapHold)
	r.Renewed = r.Now
	r.expect()
	fixture.Equal(t, "asked", r.Asked(), r.Now)
}

func TestADrainedHeirReplacesOnlyWhatIsDrainedToo(t *testing.T) {
	start := func(drain record.Drain) rebuilt {
		r := handOver(t, services{"a/web": exported("a/web", "web", pod("192.0.2.1", true))}, services{"b/web": exported("b/web", "web", pod("198.18.0.1", true))})
		r.Record.Drains = record.Drains{drain}
		return r
	}
	r := start(record.Drain{Service: "b/web"})
	r.expect("ADD 198.18.0.1 critical")
	r.expect()
	r.Record.Drains = nil
	r.expect("HEALTH 198.18.0.1 passing")
	r.expect("REMOVE 192.0.2.1 passing")

	r = start(record.Drain{})
	r.expect("ADD 198.18.0.1 critical", "HEALTH 192.0.2.1 critical")
	r.expect("REMOVE 192.0.2.1 critical")
}

// A refusal has no Consul name, so it does not show that the Service is no heir.
func TestOutgoingInstancesWaitForAnHeirThatIsRefused(t *testing.T) {
	old := services{"a/web": exported("a/web", "web", pod("192.0.2.1", true))}
	for _, refused := range []string{"b/web", "b/*"} {
		t.Run(refused+" from the start", func(t *testing.T) {
			r := handOver(t, old, services{refused: {}})
			r.expect()
			r.Receive(desired.Update{Snapshot: 2, Taken: epoch, Services: services{"b/web": exported("b/web", "web", pod("198.18.0.1", true))}})
			r.expect("ADD 198.18.0.1 passing")
			r.expect("REMOVE 192.0.2.1 passing")
		})
		t.Run(refused+" later", func(t *testing.T) {
			r := handOver(t, old, services{"b/web": exported("b/web", "web", pod("198.18.0.1", false))})
			r.expect("ADD 198.18.0.1 critical")
			r.Receive(desired.Update{Snapshot: 2, Taken: epoch, Services: services{refused: {}}})
			r.expect()
		})
	}
	t.Run("not for one that is stored under another name", func(t *testing.T) {
		both := services{"a/web": old["a/web"], "a/db": exported("a/db", "db", pod("192.0.2.2", true))}
		handOver(t, both, services{"a/db": {}}).expect("REMOVE 192.0.2.1 passing")
	})
	t.Run("not once it is described under another name", func(t *testing.T) {
		r := handOver(t, old, services{"b/db": {}})
		r.expect()
		r.Receive(deltaOf("b/db", exported("b/db", "db")))
		r.expect("REMOVE 192.0.2.1 passing")
	})
	t.Run("not once another Service serves their name", func(t *testing.T) {
		r := handOver(t, old, services{"b/*": {}})
		r.expect()
		r.Receive(deltaOf("c/db", exported("c/db", "db", pod("198.18.0.2", true))))
		fixture.Equal(t, "Services planned for another name", len(settle(t, r.Input).Services), 1)
		r.expect("ADD 198.18.0.2 passing")
		r.Receive(deltaOf("c/web", exported("c/web", "web", pod("198.18.0.1", true))))
		r.expect("ADD 198.18.0.1 passing")
		r.expect("REMOVE 192.0.2.1 passing")
	})
	t.Run("not after a reap of their hold", func(t *testing.T) {
		r := handOver(t, manyServices("", "192.0.2."), services{"b/web": {}})
		r.expect()
		r.Goal = GoalReap
		fixture.Equal(t, "removals", len(settle(t, r.Input).Changes()), 11)
	})
}
