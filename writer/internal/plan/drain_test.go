package plan

import (
	"fmt"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

var wholeDrain = record.Drains{{By: "admin/ops", Since: epoch}}

func TestStatusUnderADrainAndAfterIt(t *testing.T) {
	drained, earlier := catalog.Drained("admin/ops", epoch, ""), catalog.Drained("cluster/east", epoch, "")
	for _, test := range []struct {
		endpoint             readiness
		stored, under, after catalog.Health
	}{
		{ready, catalog.Ready, drained, catalog.Ready},
		{ready, catalog.NotReady, drained, catalog.Ready},
		{ready, earlier, drained, catalog.Ready},
		{notReady, drained, catalog.NotReady, catalog.NotReady},
		{unknown, catalog.Ready, drained, catalog.Ready},
		{unknown, catalog.StaleWarning, drained, catalog.StaleWarning},
		{unknown, catalog.NotReady, catalog.NotReady, catalog.NotReady},
		{unknown, earlier, drained, earlier},
	} {
		what := fmt.Sprintf("readiness %d, stored %v", test.endpoint, test.stored)
		for _, onStale := range []record.StaleAction{"", record.Warning, record.Critical} {
			fixture.Equal(t, what+", drained, on stale "+string(onStale), Planner{OnStale: onStale, drained: drained}.status(test.endpoint, test.stored), test.under)
		}
		fixture.Equal(t, what, Planner{}.status(test.endpoint, test.stored), test.after)
	}
	fixture.Equal(t, "stale after a drain", Planner{OnStale: record.Warning}.status(unknown, drained), drained)
}

func TestAnEndedDrainShowsUntilALaterSnapshotThatIsCurrent(t *testing.T) {
	in := liveInput(t)
	health := func(taken time.Time) string {
		in.Receive(desired.Update{Snapshot: 1, Taken: taken, Services: services{"a/new": exported("a/new", "new", pod("192.0.2.3", true))}})
		return settle(t, in).Writes.Fresh[0].New.Check.Status
	}
	in.Record.Drains = wholeDrain
	fixture.Equal(t, "drained", health(epoch), "critical")
	in.Record.Drains, in.Now = nil, epoch.Add(time.Second)
	fixture.Equal(t, "with a snapshot from before the end", health(epoch), "critical")
	fixture.Equal(t, "asked", in.Asked(), in.Now)
	in.Doubted = epoch.Add(3 * time.Second)
	fixture.Equal(t, "with one from before a doubt", health(epoch.Add(2*time.Second)), "critical")
	fixture.Equal(t, "with a current one", health(epoch.Add(4*time.Second)), "passing")
}

func TestOnlyAPassingInstanceOfALiveUndrainedClusterServes(t *testing.T) {
	drain := func(d record.Drain) record.Entry {
		return record.Entry{Record: record.Record{Drains: record.Drains{d}}}
	}
	for name, test := range map[string]struct {
		owner     record.Entry
		nodeCheck string
		want      bool
	}{
		"live":                     {record.Entry{}, "passing", true},
		"on a failing node":        {record.Entry{}, "critical", false},
		"stale":                    {record.Entry{Record: record.Record{StaleSince: epoch}}, "passing", false},
		"unreadable":               {record.Entry{Err: record.ErrUnreadable}, "passing", false},
		"about to be drained":      {drain(record.Drain{}), "passing", false},
		"spared":                   {drain(record.Drain{Spared: []string{"web"}}), "passing", true},
		"beside a drained Service": {drain(record.Drain{Service: "a/db"}), "passing", true},
	} {
		member := consul.Member{
			Service: consul.Service{Name: "Web", Meta: map[string]string{catalog.MetaCluster: "west", catalog.MetaService: "a/web"}},
			Checks:  []struct{ Status string }{{"passing"}, {test.nodeCheck}},
		}
		fixture.Equal(t, name, Serves([]consul.Member{member}, map[string]record.Entry{"west": test.owner}), test.want)
	}
}

func TestTheGuardCountsAWarningAsInService(t *testing.T) {
	for health, want := range map[catalog.Health]bool{catalog.Ready: true, catalog.StaleWarning: true, catalog.StaleCritical: false} {
		own := liveInput(t).Stored
		own.Of("a/web")[0].Check.Health = health
		fixture.Equal(t, health.Status, NamesTaken(own, nil, record.Drains{{Service: "a/web"}}), map[string]bool{"web": want})
		fixture.Equal(t, "drained already", NamesTaken(own, wholeDrain, record.Drains{{Service: "a/web"}}), map[string]bool{})
	}
}

// The writer that stored the drain may have died before it had set the checks.
func TestANewStreamCarriesOutADrainBeforeItsFirstSnapshot(t *testing.T) {
	in := liveInput(t)
	stored := in.Stored
	in.Record.Drains, in.Stored, in.Trusted = wholeDrain, catalog.NewInventory(), false
	fixture.Equal(t, "need", decide(t, in).Need, NeedRead)
	in.Stored, in.Trusted = stored, true
	in.Reread()
	expectChanges(t, decide(t, in).Changes(), "HEALTH 192.0.2.1 critical", "HEALTH 192.0.2.2 critical")
}

// serves reports whether the guard would count on a passing instance of the Service a/sN.
func serves(in *Input, n int) bool {
	member := consul.Member{
		Service: consul.Service{Name: fmt.Sprint("S", n), Meta: map[string]string{catalog.MetaCluster: ours, catalog.MetaService: fmt.Sprint("a/s", n)}},
		Checks:  []struct{ Status string }{{"passing"}},
	}
	return Serves([]consul.Member{member}, map[string]record.Entry{ours: {Record: in.Record}})
}

// The cluster lacks such a Service. Nothing follows its pods, and its instances are about to go.
func TestAHeldInstanceDoesNotServe(t *testing.T) {
	in := inputOver(t, named(0, 12, ownName), record.Record{})
	in.Receive(desired.Update{Snapshot: 1, Taken: epoch, Services: named(0, 1, ownName)})
	settle(t, in)
	fixture.Equal(t, "the kept and the held serve", []bool{serves(in, 0), serves(in, 1)}, []bool{true, false})
}

// Its check no longer follows its pod, which may be long dead.
func TestARefusedServiceDoesNotServe(t *testing.T) {
	in := inputOver(t, named(0, 2, ownName), record.Record{})
	after := func(update desired.Update, want ...bool) {
		t.Helper()
		in.Receive(update)
		in.Committed(settle(t, in), Stage{}, nil, in.Now)
		fixture.Equal(t, "which serve", []bool{serves(in, 0), serves(in, 1)}, want)
	}
	after(desired.Update{Snapshot: 1, Taken: epoch, Services: named(0, 2, ownName)}, true, true)
	after(deltaOf("a/s1", &desired.Service{}), true, false)
	after(deltaOf("a/s1", named(1, 2, ownName)["a/s1"]), true, true)
	after(desired.Update{Snapshot: 2, Taken: epoch, Services: map[string]*desired.Service{"a/*": {}}}, false, false)
	fixture.Equal(t, "recorded", in.Record.Unfollowed, []string{"a/*"})
	after(desired.Update{Snapshot: 3, Taken: epoch, Services: named(0, 2, ownName)}, true, true)
}
