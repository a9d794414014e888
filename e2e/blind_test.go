package e2e

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// These tests hide instances from a writer. It must not take them for gone.

func TestAWriterGivesUpNoNodeThatItsTokenCannotSee(t *testing.T) {
	t.Parallel()
	w := newGuardedWorld(t)
	const right = `node "legacy"`
	sightedPolicy := exportingPolicy(t) + right + ` { policy = "write" }`
	moved, silent := hello("moved"), hello("silent")
	moved.NodeName, silent.NodeName = "legacy", "legacy"
	silent.Lease = &rollcallv1.LeasePolicy{OnStale: rollcallv1.StaleAction_STALE_ACTION_CRITICAL}
	sighted := w.writerHolding(sightedPolicy)
	w.connect(sighted.Address, moved).snapshot(service("old", "192.0.2.1")).awaitAck().leave()
	w.connect(sighted.Address, silent).snapshot(service("silent", "192.0.2.2")).awaitAck().leave()
	sighted.stop()
	stale := w.jsonKey("rollcall/clusters/silent")
	stale["stale_since"] = time.Now()
	value, err := json.Marshal(stale)
	check(t, err)
	w.putKey("rollcall/clusters/silent", string(value))

	blind := w.writerHolding(exportingPolicy(t))
	w.connect(blind.Address, hello("moved")).snapshot(service("new", "192.0.2.3")).awaitAck().leave()
	for _, order := range []string{"release", "purge"} {
		w.cli(blind.Address)(order, "moved").exits(t, 1, right)
	}
	blind.awaitLog("cannot tend", "silent", "legacy")
	if w.jsonKey("rollcall/clusters/silent")["stale_marked"] != nil {
		t.Error("the record says that checks are marked which the writer cannot see")
	}

	blind.stop()
	sighted = w.writerHolding(sightedPolicy)
	w.await("silent", "192.0.2.2:8080 critical")
	w.cli(sighted.Address)("purge", "moved", "--wait", "30s").exits(t, 0, "1 instance removed")
	w.await("old")
}

func TestASpillNodeThatTheTokenCannotSeeStopsTheCluster(t *testing.T) {
	t.Parallel()
	w := newGuardedWorld(t)
	spilling := hello("east")
	spilling.NodeCapacity, spilling.HeartbeatInterval = 1, durationpb.New(100*time.Millisecond)
	w.connect(w.writerHolding(exportingPolicy(t)).Address, spilling).snapshot(numbered(2)...).awaitAck().leave()

	blind := w.writerHolding(shippedPolicyWith(t, "node_prefix", `node "k8s-sync-east" { policy = "write" }
		node "k8s-sync-west" { policy = "write" }`))
	var last *rollcallv1.SyncResponse
	check(t, w.connect(blind.Address, spilling).snapshot(numbered(1)...).receiveUntil(func(r *rollcallv1.SyncResponse) bool {
		last = r
		return r.GetAck() != nil || r.GetHeartbeat().GetTrouble() != ""
	}))
	if !strings.Contains(last.GetHeartbeat().GetTrouble(), `"k8s-sync-east--2"`) {
		t.Errorf("a snapshot that removes an instance from the hidden node got: %v", last)
	}

	// A node that could never be opened hides nothing, and costs only its additions.
	denied := hello("west")
	denied.NodeCapacity = 1
	w.connect(blind.Address, denied).snapshot(numbered(2)...).awaitAck().snapshot(numbered(2)...).awaitAck()
}

func TestInstancesPastAnEmptySpillNodeAreFoundWithoutAnyKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	writer, spilling, services := w.writer(), hello("east"), numbered(3)
	spilling.NodeCapacity = 1
	w.connect(writer.Address, spilling).snapshot(services...).awaitAck().delta(removal("s1")).awaitAck().leave()
	before := w.catalog()

	check(t, errorOf(w.consul.Client.KV().DeleteTree("rollcall/", nil)))
	w.connect(writer.Address, spilling).snapshot(services[0], services[2]).awaitAck()
	check(t, w.spread("k8s-sync-east=1", "k8s-sync-east--3=1")())
	w.expectUntouched(before)
}
