package plan

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// liveInput is that of a stream that has said hello. Consul has a/web at 192.0.2.1,
// a/db at 192.0.2.2, and an instance of consul-k8s at 192.0.2.9.
func liveInput(t *testing.T) *Input {
	n := newNode(t)
	n.sync(ours, map[string]*desired.Service{"a/web": wanted(ours, "a/web", pod("192.0.2.1", true)), "a/db": wanted(ours, "a/db", pod("192.0.2.2", true))})
	n.putUnmarked("legacy", "192.0.2.9")
	stored, _ := n.read(ours)
	return &Input{
		State: NewState(Adoption{}), Cluster: ours, Layout: LayoutOf(ours, node, 0), ReapHold: time.Hour,
		Now: epoch, Renewed: epoch, Watched: epoch.Add(-24 * time.Hour),
		Record: record.Record{Nodes: []string{node}, Lease: record.LeasePolicy{TTL: time.Minute, OnStale: record.Critical, ExpireAfter: time.Hour}},
		Stored: stored, Trusted: true, Listings: map[string]*consul.Contents{node: n.contents()},
	}
}

// replaceWeb is a snapshot that replaces the pod of a/web, and leaves a/db as it is.
func replaceWeb(in *Input) {
	in.Receive(desired.Update{Snapshot: 1, Services: map[string]*desired.Service{
		"a/web": wanted(ours, "a/web", pod("192.0.2.3", true)), "a/db": wanted(ours, "a/db", pod("192.0.2.2", true)),
	}})
}

func deltaOf(service string, want *desired.Service) desired.Update {
	return desired.Update{Services: map[string]*desired.Service{service: want}, Touched: map[string]struct{}{service: {}}}
}

// decide takes the plan's state, as a caller must.
func decide(t *testing.T, in *Input) Plan {
	t.Helper()
	p, err := Decide(*in)
	fixture.Must(t, err)
	in.State = p.State
	return p
}

// wholeInput compares unexported fields too.
var wholeInput = cmp.Options{
	cmp.Exporter(func(reflect.Type) bool { return true }),
	protocmp.Transform(),
	cmpopts.SortSlices(func(a, b consul.Service) bool { return a.ID < b.ID }),
	cmpopts.SortSlices(func(a, b consul.Check) bool { return a.ID < b.ID }),
	cmp.Transformer("sorted", func(set map[*catalog.Stored]struct{}) []*catalog.Stored {
		return slices.SortedFunc(maps.Keys(set), byID)
	}),
}

func TestDecideMeetsEachGoalAndChangesNoInput(t *testing.T) {
	type given []func(*Input)
	var (
		unread    = func(in *Input) { in.Trusted = false }
		unlisted  = func(in *Input) { in.Record.Nodes = nil }
		agent     = func(in *Input) { in.Stored.Node(node).HasAgent = true }
		lapsed    = func(in *Input) { in.Renewed = epoch.Add(-time.Minute) }
		stale     = func(in *Input) { in.Renewed, in.Record.StaleSince = time.Time{}, epoch }
		hourLater = func(in *Input) { in.Now = epoch.Add(time.Hour) }
		keep      = func(in *Input) { in.Record.Lease.OnStale = record.Keep }
		held      = func(in *Input) { in.held, in.dirty = map[string]bool{"a/db": true}, map[string]Reason{} }
		adopting  = func(in *Input) { in.Adoption = AdoptionOf("k8s", in.Layout, record.Adoption{}) }
		adopted   = func(in *Input) { in.Scope = record.Adoption{Node: node, Tag: "k8s", Index: 100} }
		alsoPurge = func(in *Input) { in.AlsoPurge = in.Stored.Node(node).Adoptable }
	)
	critical := []string{"HEALTH 192.0.2.1 critical", "HEALTH 192.0.2.2 critical"}
	removed := []string{"REMOVE 192.0.2.1 passing", "REMOVE 192.0.2.2 passing"}
	for name, test := range map[string]struct {
		goal    Goal
		given   given
		need    Need
		changes []string
		reason  Reason
		err     error
	}{
		"sync reads nothing before a snapshot": {given: given{unread}},
		"sync of unread nodes":                 {given: given{replaceWeb, unread}, need: NeedRead},
		"sync to an unlisted node":             {given: given{replaceWeb, unlisted}, need: NeedNodes},
		"sync to an agent's node":              {given: given{replaceWeb, agent}, err: catalog.ErrAgentNode},
		"sync that completes an adoption":      {given: given{replaceWeb, adopting}, need: NeedRecord},
		"sync of a snapshot":                   {given: given{replaceWeb}, changes: []string{"ADD 192.0.2.3 passing", removed[0]}, reason: bySnapshot},
		"sync times the lease before it reads": {given: given{replaceWeb, unread, lapsed}, need: NeedRecord},
		"sync while stale":                     {given: given{stale}, changes: critical, reason: byLease},
		"sync past the expiry":                 {given: given{stale, hourLater, unread}, need: NeedExpiry},

		"reap before a snapshot":  {goal: GoalReap, err: ErrNotCurrent},
		"reap while stale":        {goal: GoalReap, given: given{replaceWeb, stale}, err: ErrNotCurrent},
		"reap of a hold":          {goal: GoalReap, given: given{replaceWeb, held}, need: NeedRecord},
		"reap during an adoption": {goal: GoalReap, given: given{replaceWeb, adopting, adopted}},
		"reap of leftovers":       {goal: GoalReap, given: given{replaceWeb, adopted}, changes: []string{"REMOVE 192.0.2.9 "}, reason: byReap},

		"mark a live cluster":       {goal: GoalMarkStale, need: NeedRecord},
		"mark with the policy keep": {goal: GoalMarkStale, given: given{stale, keep, unread}},
		"mark unread nodes":         {goal: GoalMarkStale, given: given{stale, unread}, need: NeedRead},
		"mark the checks":           {goal: GoalMarkStale, given: given{stale}, changes: critical, reason: byLease},

		"expire unread nodes":      {goal: GoalExpire, given: given{unread}, need: NeedRead},
		"expire even what is held": {goal: GoalExpire, given: given{replaceWeb, held}, changes: removed, reason: byExpiry},
		"purge":                    {goal: GoalPurge, given: given{alsoPurge}, changes: append(removed, "REMOVE 192.0.2.9 "), reason: byPurge},
		"release":                  {goal: GoalRelease, changes: []string{"RELEASE 192.0.2.1 passing", "RELEASE 192.0.2.2 passing"}, reason: byRelease},
	} {
		t.Run(name, func(t *testing.T) {
			in, twin := liveInput(t), liveInput(t)
			in.Goal, twin.Goal = test.goal, test.goal
			for _, arrange := range test.given {
				arrange(in)
				arrange(twin)
			}
			p, err := Decide(*in)
			fixture.Is(t, err, test.err)
			fixture.Equal(t, "need", p.Need, test.need)
			expectChanges(t, p.Changes(), test.changes...)
			for _, change := range p.Changes() {
				fixture.Equal(t, "reason", change.Reason, test.reason)
			}
			if diff := cmp.Diff(twin, in, wholeInput); diff != "" {
				t.Errorf("the input has changed (-before +after):\n%s", diff)
			}
		})
	}
}

func TestOneDeltaPlansOneService(t *testing.T) {
	in := liveInput(t)
	replaceWeb(in)
	in.Committed(decide(t, in), Stage{}, nil, in.Now) // Consul still lacks the new pod of a/web, so planning that would show.
	in.Receive(deltaOf("a/db", wanted(ours, "a/db", pod("192.0.2.2", false))))
	p := decide(t, in)
	fixture.Equal(t, "planned", p.Services, map[string]Reason{"a/db": byDelta})
	expectChanges(t, p.Changes(), "HEALTH 192.0.2.2 critical")
	fixture.Equal(t, "deadline", p.Deadline, epoch.Add(time.Minute))
}

func TestAdditionsGoToTheFirstNodeWithRoom(t *testing.T) {
	for capacity, want := range map[int][]string{
		0: {"shared", "shared", "shared"},
		1: {"shared--2", "shared--3", "shared--4"}, // The two that are there stay.
		3: {"shared", "shared--2", "shared--2"},    // Another's instance takes no room.
	} {
		in := liveInput(t)
		in.Layout.Capacity = capacity
		in.Receive(desired.Update{Snapshot: 1, Services: map[string]*desired.Service{
			"a/new": wanted(ours, "a/new", pod("192.0.2.4", true), pod("192.0.2.5", true), pod("192.0.2.6", true)),
		}})
		p := decide(t, in)
		var got []string
		for _, change := range p.Writes.Fresh {
			got = append(got, change.New.Node)
		}
		fixture.Equal(t, fmt.Sprint("nodes at a capacity of ", capacity), got, want)
		fixture.Equal(t, "nodes to open", p.Nodes, slices.Compact(append([]string{node}, want...)))
	}
}

// failWrites fails all of a plan's writes, and returns what followed them and the Services that are done.
func failWrites(in *Input, p Plan, err error) (removals []Change, done []string) {
	var failures []Failure
	for _, change := range slices.Concat(p.Writes.Fresh, p.Writes.Retried) {
		failures = append(failures, Failure{change, err})
	}
	stage := p.Removals(failures)
	return stage.Fresh, in.Committed(p, stage, failures, in.Now)
}

func TestAFailedChangeWaitsUntilItIsDue(t *testing.T) {
	in := liveInput(t)
	replaceWeb(in)
	removals, done := failWrites(in, decide(t, in), errors.New("no such thing"))
	expectChanges(t, removals, "HEALTH 192.0.2.1 critical")
	fixture.Equal(t, "done", done, []string{"a/db", "a/web"})
	fixture.Equal(t, "problems", len(in.Problems("a/web")), 1)

	in.Receive(deltaOf("a/web", wanted(ours, "a/web", pod("192.0.2.3", true), pod("192.0.2.4", true))))
	p := decide(t, in)
	expectChanges(t, p.Writes.Waiting, "ADD 192.0.2.3 passing")
	expectChanges(t, p.Changes(), "ADD 192.0.2.4 passing", "HEALTH 192.0.2.1 critical")
	in.Committed(p, Stage{}, nil, in.Now)
	fixture.Equal(t, "planned before the deadline", decide(t, in).Services, nil)

	in.Now = p.Deadline
	p = decide(t, in)
	fixture.Equal(t, "planned at the deadline", p.Services, map[string]Reason{"a/web": byRetry})
	expectChanges(t, p.Writes.Retried, "ADD 192.0.2.3 passing")
	in.Committed(p, Stage{}, nil, in.Now)
	fixture.Equal(t, "problems after a success", in.Problems("a/web"), nil)
}

func TestOnlyAFirstConflictIsPlannedAgainAtOnce(t *testing.T) {
	in := liveInput(t)
	replaceWeb(in)
	removals, done := failWrites(in, decide(t, in), consul.ErrConflict)
	expectChanges(t, removals)
	fixture.Equal(t, "done", done, []string{"a/db"})

	p := decide(t, in)
	expectChanges(t, p.Writes.Fresh, "ADD 192.0.2.3 passing")
	_, done = failWrites(in, p, consul.ErrConflict)
	fixture.Equal(t, "done after the second", done, []string{"a/web"})
	fixture.Equal(t, "planned after the second", decide(t, in).Services, nil)
}

func TestStatus(t *testing.T) {
	byHand := catalog.Health{Status: "warning", Output: "set by an operator"}
	for _, test := range []struct {
		endpoint readiness
		stored   catalog.Health
		want     [3]catalog.Health // live, and stale with the policies warning and critical
	}{
		{ready, catalog.NotReady, [3]catalog.Health{catalog.Ready, catalog.StaleWarning, catalog.StaleCritical}},
		{ready, byHand, [3]catalog.Health{catalog.Ready, catalog.StaleWarning, catalog.StaleCritical}},
		{notReady, catalog.Ready, [3]catalog.Health{catalog.NotReady, catalog.NotReady, catalog.NotReady}},
		{unknown, catalog.Ready, [3]catalog.Health{catalog.Ready, catalog.StaleWarning, catalog.StaleCritical}},
		{unknown, catalog.NotReady, [3]catalog.Health{catalog.NotReady, catalog.NotReady, catalog.NotReady}},
		{unknown, byHand, [3]catalog.Health{byHand, byHand, byHand}},
	} {
		for i, onStale := range []record.StaleAction{"", record.Warning, record.Critical} {
			what := fmt.Sprintf("readiness %d, stored %v, on stale %q", test.endpoint, test.stored, onStale)
			fixture.Equal(t, what, Planner{OnStale: onStale}.status(test.endpoint, test.stored), test.want[i])
		}
	}
}
