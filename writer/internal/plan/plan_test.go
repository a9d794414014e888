package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/desired"
	"github.com/rollcall/rollcall/writer/internal/record"
)

func expectChanges(t *testing.T, changes []Change, want ...string) {
	t.Helper()
	var got []string
	for _, change := range changes {
		got = append(got, fmt.Sprint(change.Kind.String()[len("CHANGE_KIND_"):], " ", change.Subject().Address, " ", change.Subject().Check.Status))
	}
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("changes (-want +got):\n%s", diff)
	}
}

// synced returns the stored instances of a/web: one ready and one not.
func synced(t *testing.T) ([]*catalog.Stored, Planner) {
	n := newNode(t)
	n.sync(ours, map[string]*desired.Service{"a/web": wanted(ours, "a/web", pod("192.0.2.1", true), pod("192.0.2.2", false))})
	inv, planner := n.read(ours)
	return inv.Of("a/web"), planner
}

func TestAReadinessChangeIsOneOperation(t *testing.T) {
	stored, planner := synced(t)
	p := planner.Service(wanted(ours, "a/web", pod("192.0.2.1", true), pod("192.0.2.2", true)), stored)
	expectChanges(t, slices.Concat(p.Writes, p.Removals), "HEALTH 192.0.2.2 passing")
	if ops := p.Writes[0].Ops(); len(ops) != 1 {
		t.Errorf("it takes %d operations", len(ops))
	}
}

func TestARefusedServiceKeepsItsInstancesButFollowsTheLease(t *testing.T) {
	stored, planner := synced(t)
	p := planner.Service(&desired.Service{}, stored)
	expectChanges(t, slices.Concat(p.Writes, p.Removals))
	planner.OnStale = record.Warning
	p = planner.Service(&desired.Service{}, stored)
	expectChanges(t, slices.Concat(p.Writes, p.Removals), "HEALTH 192.0.2.1 warning")
}

func TestAnEndpointThatWasLeftOutKeepsItsInstance(t *testing.T) {
	stored, planner := synced(t)
	want := wanted(ours, "a/web", pod("192.0.2.1", true))
	want.Spared, want.Wanted = []catalog.Key{want.Wanted[0].Key}, nil
	p := planner.Service(want, stored)
	expectChanges(t, slices.Concat(p.Writes, p.Removals), "REMOVE 192.0.2.2 critical")
}

func TestPostponedRemovalsPassOnlyWhileTheirEndpointIsReady(t *testing.T) {
	stored, planner := synced(t)
	replaced := wanted(ours, "a/web", pod("192.0.2.3", true))
	expectChanges(t, planner.Postpone(replaced, planner.Service(replaced, stored).Removals), "HEALTH 192.0.2.1 critical")

	renamed := wantedAs(&catalog.Shared{Cluster: ours, Service: "a/web", Name: "shop"}, pod("192.0.2.1", true), pod("192.0.2.2", true))
	expectChanges(t, planner.Postpone(renamed, planner.Service(renamed, stored).Removals), "HEALTH 192.0.2.2 passing")
}

func TestLayoutKnowsItsNodes(t *testing.T) {
	layout := LayoutOf("east", "", 0)
	for name, want := range map[string]bool{
		"k8s-sync-east": true, "K8S-Sync-East--2": true, "k8s-sync-east--1000": true,
		"k8s-sync-east--1": false, "k8s-sync-east--02": false, "k8s-sync-east--1001": false, "k8s-sync-east-2": false, "k8s-sync-east2": false,
	} {
		if layout.Has(name) != want {
			t.Errorf("Has(%q) = %v", name, !want)
		}
	}
	if named := LayoutOf("east", "shared", 0); named.Has("shared--2") || named.Full(1, 1<<20) {
		t.Error("a named node without a capacity spills")
	}
}

func TestBlameSetsAsideWholeChanges(t *testing.T) {
	writes, _ := newNode(t).plan(ours, map[string]*desired.Service{"a/web": wanted(ours, "a/web", pod("192.0.2.1", true), pod("192.0.2.2", true))})
	batch, _ := Cut(consul.GuardKey("fence", 1), writes, consul.Limits{Ops: 64, Bytes: 1 << 20}, catalog.NewInventory())
	refused := errors.New("refused")

	failures, rest, fenced := batch.Blame(consul.Rollback{{Op: 4, Err: refused}})
	if !fenced || len(failures) != 1 || failures[0].New != writes[1].New || len(rest) != 1 || rest[0].New != writes[0].New {
		t.Errorf("a failed second check gives %v, %v, %v", failures, rest, fenced)
	}
	if _, _, fenced := batch.Blame(consul.Rollback{{Op: 2, Err: refused}, {Op: 0, Err: refused}}); fenced {
		t.Error("a failed guard is blamed on a change")
	}
}

func TestMatchSortsThePeersInstances(t *testing.T) {
	n := newNode(t)
	for id, at := range map[string][3]string{
		"kept": {"a", "web", "192.0.2.1"}, "departed": {"a", "web", "192.0.2.9"},
		"other-namespace": {"b", "web", "192.0.2.1"}, "other-name": {"a", "cart", "192.0.2.1"},
	} {
		meta := map[string]string{"external-source": "kubernetes", "external-k8s-ns": at[0]}
		n.put(consul.Service{ID: id, Name: at[1], Address: at[2], Port: 8080, Tags: []string{"k8s"}, Meta: meta})
	}
	inv, planner := n.read(ours)
	want := map[string]*desired.Service{"a/web": wanted(ours, "a/web", pod("192.0.2.1", true))}

	matched, leftovers, _ := Match(slices.Collect(maps.Values(inv.Node(node).Adoptable)), want)
	p := planner.Service(want["a/web"], matched["a/web"])
	expectChanges(t, slices.Concat(p.Writes, p.Removals), "ADOPT 192.0.2.1 passing", "REMOVE 192.0.2.9 ")
	if id := p.Writes[0].New.ID; id != "kept" || len(leftovers) != 2 {
		t.Errorf("the adopted instance is %q, and %d are left over", id, len(leftovers))
	}
}
