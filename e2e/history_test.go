package e2e

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// serviceWithPods is service with the pod NAME-ADDRESS behind each endpoint.
func serviceWithPods(name string, addresses ...string) *rollcallv1.ServiceUpdate {
	update := service(name, addresses...)
	for _, endpoint := range update.GetEndpoints() {
		endpoint.RefKind, endpoint.RefName = "Pod", name+"-"+endpoint.GetAddress()
	}
	return update
}

func TestTheLogAndEventsNameThePodOfEveryChange(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, writer := w.cluster("a"), w.writer("--log-changes")
	c.deploy("web", "192.0.2.1")
	c.watcher(writer.Address)
	writer.awaitLog("instance changed", "cluster=a", "service="+w.namespace+"/web", "kind=add reason=snapshot pod=pod-192-0-2-1 ")

	writer.restart() // The pod of a removal must now come from Consul.
	writer.awaitSynced("a", time.Time{})
	events := w.start(nil, "events", "a", "--writer", writer.Address)
	events.awaitLog("Watching")
	c.deploy("web", "192.0.2.2")
	writer.awaitLog("instance changed", "kind=remove reason=delta pod=pod-192-0-2-1 address=192.0.2.1:8080")
	events.awaitLog("remove", "192.0.2.1:8080", "pod-192-0-2-1")
}

func TestRemovalsThatNoDeltaAskedForAreAlwaysLogged(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	writer := w.writer()
	rollcall := w.cli(writer.Address)
	s := w.connect(writer.Address, hello("a")).snapshot(serviceWithPods("big", podIPs(0, 200)...), serviceWithPods("web", "192.0.2.1")).awaitAck()
	s.snapshot(serviceWithPods("web", "192.0.2.1")).awaitAck()
	writer.awaitLog("instances removed", "cluster=a service=default/big reason=snapshot instances=200")

	rollcall("handover", "a", "--to-uid", "next").exits(t, 0)
	next := hello("a")
	next.ClusterUid = "next"
	w.connect(writer.Address, next).snapshot(serviceWithPods("web", "192.0.2.2")).awaitAck().leave()
	writer.awaitLog("instances removed", "reason=handover", "pods=web-192.0.2.1 ")
	rollcall("purge", "a").exits(t, 0)
	writer.awaitLog("instances removed", "reason=purge", "pods=web-192.0.2.2 ")

	brief := hello("b")
	brief.Lease = &rollcallv1.LeasePolicy{Ttl: durationpb.New(3 * time.Second), ExpireAfter: durationpb.New(time.Second)}
	w.connect(writer.Address, brief).snapshot(serviceWithPods("web", "192.0.2.3")).awaitAck().leave()
	writer.awaitLog("instances removed", "cluster=b", "reason=expiry", "pods=web-192.0.2.3 ")
	if removed, changed := writer.countLog("instances removed"), writer.countLog("instance changed"); removed != 4 || changed != 0 {
		t.Errorf("%d lines for removals and %d for changes, want 4 and 0", removed, changed)
	}
}

func TestTheChartPassesOnLogChanges(t *testing.T) {
	t.Parallel()
	expectFlags(t, chartWith(t, "{}").flags(t, "writer"), "log-changes=")
	expectFlags(t, chartWith(t, "{writer: {logChanges: true}}").flags(t, "writer"), "log-changes=true")
	expectFlags(t, chartWith(t, "{writer: {logChanges: true}, syncCatalog: {enabled: true}}").flags(t, "sync-catalog"), "log-changes=true")
}
