package catalog

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rollcall/rollcall/writer/internal/consul"
)

// reading is a read of node "n" that shows the cluster's instances at one index.
func reading(index uint64, ids ...string) Reading {
	contents := &consul.Contents{Node: &consul.Node{Name: "n"}}
	for _, id := range ids {
		meta := map[string]string{MetaCluster: "east", MetaService: "shop/web"}
		contents.Services = append(contents.Services, consul.Service{ID: id, Meta: meta, ModifyIndex: index})
	}
	return Sort("east", "", "n", contents)
}

func expectIDs(t *testing.T, inv *Inventory, want ...string) {
	t.Helper()
	var got []string
	for _, stored := range inv.Of("shop/web") {
		got = append(got, stored.ID)
	}
	slices.Sort(got)
	if _, size := inv.Size(); !cmp.Equal(want, got) || size != len(want) {
		t.Errorf("the inventory has %v and counts %d; want %v", got, size, want)
	}
}

func TestAReadNeverOverridesALaterWrite(t *testing.T) {
	inv := NewInventory()
	inv.Merge(inv.BeginRead("n"), reading(1, "kept", "removed"))

	slow := inv.BeginRead("N")
	inv.Put(reading(2, "Added").Own["added"])
	inv.Delete(inv.Node("n").Own["removed"])
	if differences := inv.Merge(slow, reading(1, "kept", "removed")); len(differences) > 0 {
		t.Errorf("the writer's own changes count as outside edits: %v", differences)
	}
	expectIDs(t, inv, "Added", "kept")
}

func TestASupersededReadIsDropped(t *testing.T) {
	inv := NewInventory()
	slow := inv.BeginRead("n")
	later := inv.BeginRead("n")
	slow.Drop()
	inv.Merge(later, reading(2, "new"))
	inv.Merge(slow, reading(1, "old"))
	expectIDs(t, inv, "new")
}

func TestAReadReportsOutsideEdits(t *testing.T) {
	inv := NewInventory()
	inv.Merge(inv.BeginRead("n"), reading(1, "deleted", "edited", "same"))
	after := reading(2, "added", "edited")
	after.Own["same"] = reading(1, "same").Own["same"]

	got := map[string][2]bool{}
	for _, d := range inv.Merge(inv.BeginRead("n"), after) {
		subject := d.Before
		if subject == nil {
			subject = d.After
		}
		got[subject.ID] = [2]bool{d.Before != nil, d.After != nil}
	}
	if diff := cmp.Diff(map[string][2]bool{"added": {false, true}, "deleted": {true, false}, "edited": {true, true}}, got); diff != "" {
		t.Errorf("before and after (-want +got):\n%s", diff)
	}
	expectIDs(t, inv, "added", "edited", "same")
}

// A restore of Consul can bring back the very listing that came before a write.
func TestAListingIsKnownUntilAWrite(t *testing.T) {
	inv, sum := NewInventory(), consul.Sum{{1}}
	merge := func(read *Read) {
		listed := reading(1, "old")
		listed.Sum = sum
		inv.Merge(read, listed)
	}
	expectKnown := func(when string, want bool) {
		t.Helper()
		if got := inv.BeginRead("n").Known == sum; got != want {
			t.Errorf("%s, the listing is known: %v", when, got)
		}
	}
	expectKnown("before any read", false)
	merge(inv.BeginRead("n"))
	expectKnown("after a read", true)
	inv.Put(reading(2, "new").Own["new"])
	expectKnown("after a write", false)

	merge(inv.BeginRead("n"))
	slow := inv.BeginRead("n")
	inv.Delete(inv.Node("n").Own["old"])
	merge(slow)
	expectKnown("after a write during the read", false)
}
