package plan

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// named returns the Services a/s0 and so on from first to last, each with one pod, under the Consul name that name gives it.
func named(first, last int, name func(int) string) map[string]*desired.Service {
	want := map[string]*desired.Service{}
	for i := first; i < last; i++ {
		service := fmt.Sprint("a/s", i)
		want[service] = wantedAs(&catalog.Shared{Cluster: ours, Service: service, Name: name(i), Weight: 1}, pod("192.0.2.1", true))
	}
	return want
}

func ownName(i int) string { return fmt.Sprint("s", i) }
func oneName(int) string   { return "web" }

// inputOver returns a new stream's input over a Consul that has the given Services.
func inputOver(t *testing.T, stored map[string]*desired.Service, rec record.Record) *Input {
	in, n := liveInput(t), newNode(t)
	n.sync(ours, stored)
	in.Stored, _ = n.read(ours)
	in.State, in.Record.HeldSince, in.Record.Held = NewState(Adoption{}, rec), rec.HeldSince, rec.Held
	return in
}

// settle plans until nothing more is needed, and takes each new record.
func settle(t *testing.T, in *Input) Plan {
	t.Helper()
	p := decide(t, in)
	for ; p.Need == NeedRecord; p = decide(t, in) {
		in.Record = p.Record
	}
	return p
}

func TestHold(t *testing.T) {
	for _, name := range []func(int) string{ownName, oneName} {
		for _, test := range []struct {
			present, missing, explicit int
			holding                    bool
			want                       int
		}{
			{present: 10, missing: 10},
			{present: 11, missing: 11, want: 11},
			{present: 22, missing: 11},
			{present: 21, missing: 11, want: 11},
			{present: 21, missing: 11, explicit: 1},
			{present: 100, missing: 11, holding: true, want: 11},
			{present: 100, missing: 10, holding: true},
		} {
			var rec record.Record
			if test.holding {
				rec.HeldSince = epoch
			}
			in := inputOver(t, named(0, test.present, name), rec)
			update := desired.Update{Snapshot: 1, Taken: epoch, Services: named(test.missing, test.present, name), Touched: map[string]struct{}{}}
			for service := range named(0, test.explicit, name) {
				update.Touched[service] = struct{}{}
			}
			in.Receive(update)
			removed := len(settle(t, in).Changes())
			if held, _ := in.Held(); len(held) != test.want || removed != test.missing-test.want {
				t.Errorf("%+v: %d are held and %d removed", test, len(held), removed)
			}
		}
	}
}

func TestTheHoldCountsConsulNames(t *testing.T) {
	renameFirst := func(count int) func(int) string {
		return func(i int) string {
			if i < count {
				return "new-" + ownName(i)
			}
			return ownName(i)
		}
	}
	for name, test := range map[string]struct {
		after map[string]*desired.Service
		held  int
	}{
		"all are renamed":                    {named(0, 30, renameFirst(30)), 30},
		"half are renamed":                   {named(0, 30, renameFirst(15)), 0},
		"a third go and a third are renamed": {named(10, 30, renameFirst(20)), 20},
		"all share one name":                 {named(0, 30, oneName), 30},
		"the names change hands":             {named(0, 30, func(i int) string { return ownName((i + 1) % 30) }), 0},
		"only the letter case changes":       {named(0, 30, func(i int) string { return strings.ToUpper(ownName(i)) }), 0},
	} {
		in := inputOver(t, named(0, 30, ownName), record.Record{})
		in.Receive(desired.Update{Snapshot: 1, Taken: epoch, Services: test.after})
		settle(t, in)
		_, held := in.Held()
		fixture.Equal(t, name, held, test.held)
	}
}

// What a record has no room for, or a released writer has not listed, waits anew. It never goes early.
func TestOnlyWhatTheRecordListsInheritsItsDeadline(t *testing.T) {
	stored := named(0, maxRecordedWaits+20, ownName)
	first := inputOver(t, stored, record.Record{})
	first.Receive(desired.Update{Snapshot: 1, Taken: epoch, Services: map[string]*desired.Service{}})
	settle(t, first)

	for name, test := range map[string]struct {
		rec     record.Record
		removed int
	}{
		"a full record":              {first.Record, maxRecordedWaits},
		"a released writer's record": {record.Record{HeldSince: epoch}, 0},
	} {
		next := inputOver(t, stored, test.rec)
		next.Now, next.Renewed = epoch.Add(next.ReapHold), epoch.Add(next.ReapHold)
		next.Receive(desired.Update{Snapshot: 1, Taken: next.Now, Services: map[string]*desired.Service{}})
		fixture.Equal(t, name+": removals", len(settle(t, next).Changes()), test.removed)
		fixture.Equal(t, name+": the new hold's start", next.Record.HeldSince, next.Now)
	}
}

func TestWaitKeysNeverChange(t *testing.T) {
	fixture.Equal(t, "key", waitKey("shop/web", "web"), 0xd2581c7d36959c2a)
}

func TestABlankLoadBalancerDoesNotHideALossFromTheHold(t *testing.T) {
	blank := named(0, 12, ownName)
	for _, want := range blank {
		endpoint := &rollcallv1.Endpoint{Kind: rollcallv1.EndpointKind_ENDPOINT_KIND_LOAD_BALANCER, Port: 8080, AddressUnknown: true}
		want.Wanted, want.Blank = nil, []*catalog.Wanted{catalog.Want(want.Shared, endpoint)}
	}
	in := inputOver(t, named(0, 12, ownName), record.Record{})
	in.AddressGrace = time.Minute
	in.Receive(desired.Update{Snapshot: 1, Taken: epoch, Services: blank})
	expectChanges(t, settle(t, in).Changes())
	_, held := in.Held()
	fixture.Equal(t, "pods that are held, and in their grace", [2]int{held, in.InGrace()}, [2]int{12, 0})
}

// A wrong flag cannot lose the instances of a refused Service, so those must not outweigh what it does lose.
func TestRefusalsDoNotHideALossFromTheHold(t *testing.T) {
	prefixed := func(prefix string) func(int) string { return func(i int) string { return prefix + ownName(i) } }
	bank, refusals := map[string]*desired.Service{}, map[string]*desired.Service{}
	for i := range 30 {
		service := fmt.Sprint("bank/s", i)
		bank[service] = wantedAs(&catalog.Shared{Cluster: ours, Service: service, Name: prefixed("bank-")(i), Weight: 1}, pod("192.0.2.2", true))
		refusals[service] = &desired.Service{}
	}
	for how, refused := range map[string]map[string]*desired.Service{"one by one": refusals, "frozen": {rules.WholeNamespace("bank"): {}}} {
		for name, test := range map[string]struct {
			before, after map[string]*desired.Service
			held          int
		}{
			"all other Services are lost": {named(0, 22, oneName), named(0, 0, oneName), 22},
			"all other names are lost":    {named(0, 22, prefixed("eu-")), named(0, 22, ownName), 22},
			"half of the others are lost": {named(0, 22, ownName), named(0, 11, ownName), 0},
			"the refused keep the names":  {named(0, 22, prefixed("bank-")), named(0, 22, ownName), 0},
		} {
			t.Run(how+"/"+name, func(t *testing.T) {
				maps.Copy(test.before, bank)
				maps.Copy(test.after, refused)
				in := inputOver(t, test.before, record.Record{})
				in.Receive(desired.Update{Snapshot: 1, Taken: epoch, Services: test.after})
				settle(t, in)
				_, held := in.Held()
				fixture.Equal(t, "held instances", held, test.held)
			})
		}
	}
}

// A refusal has no Consul name, so it does not show that a held one is back.
func TestASnapshotThatRefusesAServiceDoesNotEndItsHold(t *testing.T) {
	prefixed := func(i int) string { return "eu-" + ownName(i) }
	snapshot := func(in *Input, services map[string]*desired.Service) {
		in.Receive(desired.Update{Snapshot: 1, Taken: in.Now, Services: services})
	}
	commit := func(t *testing.T, in *Input) (removals []Change) {
		p := settle(t, in)
		in.Committed(p, Stage{}, nil, in.Now)
		return p.Removals(nil).Fresh
	}
	holding := func(t *testing.T) *Input {
		in := inputOver(t, named(0, 12, prefixed), record.Record{})
		snapshot(in, named(0, 12, ownName))
		commit(t, in)
		return in
	}
	refusing := func() map[string]*desired.Service {
		services := named(0, 12, ownName)
		services["a/s0"] = &desired.Service{}
		return services
	}
	for name, meanwhile := range map[string]func(*testing.T, *Input){
		"a delta describes it": func(t *testing.T, in *Input) {
			snapshot(in, refusing())
			commit(t, in)
			in.Receive(deltaOf("a/s0", named(0, 1, ownName)["a/s0"]))
		},
		"a delta of a new stream describes it": func(t *testing.T, in *Input) {
			in.State = NewState(Adoption{}, in.Record)
			snapshot(in, refusing())
			commit(t, in)
			in.Receive(deltaOf("a/s0", named(0, 1, ownName)["a/s0"]))
		},
		"its namespace is frozen and thaws": func(t *testing.T, in *Input) {
			snapshot(in, map[string]*desired.Service{rules.WholeNamespace("a"): {}})
			commit(t, in)
			services := named(0, 12, prefixed)
			maps.Copy(services, named(0, 1, ownName))
			snapshot(in, services)
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := holding(t)
			meanwhile(t, in)
			expectChanges(t, commit(t, in))
		})
	}
	t.Run("the deadline ends it, and removes nothing of that Service", func(t *testing.T) {
		in := holding(t)
		in.Now, in.Renewed = epoch.Add(in.ReapHold), epoch.Add(in.ReapHold)
		snapshot(in, refusing())
		fixture.Equal(t, "removals", len(commit(t, in)), 11)
		fixture.Equal(t, "holding", in.Record.Holding(), false)
	})
}

// A reap cannot remove a refused Service's instances, and its dry run does not list them.
func TestAReapLeavesARefusedServiceHeld(t *testing.T) {
	in := inputOver(t, named(0, 12, func(i int) string { return "eu-" + ownName(i) }), record.Record{})
	in.Receive(desired.Update{Snapshot: 1, Taken: epoch, Services: named(0, 12, ownName)})
	in.Committed(settle(t, in), Stage{}, nil, in.Now)
	in.Receive(deltaOf("a/s0", &desired.Service{}))
	in.Committed(settle(t, in), Stage{}, nil, in.Now)

	in.Goal = GoalReap
	settle(t, in)
	held, _ := in.Held()
	fixture.Equal(t, "held", held, []string{"a/s0"})

	in.Goal = GoalSync
	in.Committed(settle(t, in), Stage{}, nil, in.Now)
	in.Receive(deltaOf("a/s0", named(0, 1, ownName)["a/s0"]))
	expectChanges(t, settle(t, in).Changes(), "ADD 192.0.2.1 passing")
}

// The snapshot that lost the prefix could not show what that does to a refused Service.
func TestAServiceThatIsCorrectedDuringAHoldJoinsIt(t *testing.T) {
	prefixed := func(i int) string { return "eu-" + ownName(i) }
	for name, test := range map[string]struct {
		others, corrected func(int) string
		held              int
		changes           []string
	}{
		"without the prefix": {ownName, ownName, 13, []string{"ADD 192.0.2.1 passing"}},
		"under its old name": {ownName, prefixed, 12, nil},
		"with no hold":       {prefixed, ownName, 0, []string{"ADD 192.0.2.1 passing", "REMOVE 192.0.2.1 passing"}},
	} {
		t.Run(name, func(t *testing.T) {
			in := inputOver(t, named(0, 13, prefixed), record.Record{})
			services := named(0, 13, test.others)
			services["a/s0"] = &desired.Service{}
			in.Receive(desired.Update{Snapshot: 1, Taken: epoch, Services: services})
			in.Committed(settle(t, in), Stage{}, nil, in.Now)

			in.Receive(deltaOf("a/s0", named(0, 1, test.corrected)["a/s0"]))
			expectChanges(t, settle(t, in).Changes(), test.changes...)
			_, held := in.Held()
			fixture.Equal(t, "held instances", held, test.held)
		})
	}
}

func TestACorrectedServiceJoinsAHoldThatHasShrunk(t *testing.T) {
	prefixed := func(i int) string { return "eu-" + ownName(i) }
	in := inputOver(t, named(0, 12, prefixed), record.Record{})
	services := named(0, 12, ownName)
	services["a/s0"] = &desired.Service{}
	in.Receive(desired.Update{Snapshot: 1, Taken: epoch, Services: services})
	in.Committed(settle(t, in), Stage{}, nil, in.Now)
	for service, want := range named(1, 11, prefixed) {
		in.Receive(deltaOf(service, want))
	}
	in.Committed(settle(t, in), Stage{}, nil, in.Now)

	in.Receive(deltaOf("a/s0", named(0, 1, ownName)["a/s0"]))
	expectChanges(t, settle(t, in).Changes(), "ADD 192.0.2.1 passing")
	_, held := in.Held()
	fixture.Equal(t, "held instances", held, 2)
}
