package e2e

import (
	"errors"
	"fmt"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/hashicorp/consul/api"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/stack/consul"
)

// restored is a condition: the catalog is as it was, but for Raft indexes.
func (w *world) restored(want catalog) func() error {
	return func() error {
		diff := gocmp.Diff(want, w.catalog(), cmpopts.EquateEmpty(), gocmp.FilterPath(func(path gocmp.Path) bool {
			return path.Last().String() == ".CreateIndex" || path.Last().String() == ".ModifyIndex"
		}, gocmp.Ignore()))
		if diff != "" {
			return fmt.Errorf("the catalog differs (-want +got):\n%s", diff)
		}
		return nil
	}
}

func (w *world) deregister(what api.CatalogDeregistration) {
	w.t.Helper()
	_, err := w.consul.Client.Catalog().Deregister(&what, nil)
	check(w.t, err)
}

// outsideEdits are what a person or another program may do to an instance.
var outsideEdits = map[string]func(*world, *api.ServiceEntry){
	"instance deleted": func(w *world, e *api.ServiceEntry) {
		w.deregister(api.CatalogDeregistration{Node: e.Node.Node, ServiceID: e.Service.ID})
	},
	"check deleted": func(w *world, e *api.ServiceEntry) {
		w.deregister(api.CatalogDeregistration{Node: e.Node.Node, CheckID: e.Checks[0].CheckID})
	},
	"node deleted": func(w *world, e *api.ServiceEntry) {
		w.deregister(api.CatalogDeregistration{Node: e.Node.Node})
	},
	"instance edited": func(w *world, e *api.ServiceEntry) {
		e.Service.Port, e.Service.Tags, e.Service.Meta["extra"] = 1, []string{"edited"}, "value"
		w.register(e.Node.Node, e.Service)
	},
	"check edited": func(w *world, e *api.ServiceEntry) {
		// The client's own type for a check has fields that older servers refuse.
		critical := map[string]string{"CheckID": e.Checks[0].CheckID, "Name": e.Checks[0].Name, "ServiceID": e.Service.ID, "Status": api.HealthCritical}
		_, err := w.consul.Client.Raw().Write("/v1/catalog/register", map[string]any{"Node": e.Node.Node, "SkipNodeUpdate": true, "Check": critical}, nil, nil)
		check(w.t, err)
	},
	"instance duplicated": func(w *world, e *api.ServiceEntry) {
		e.Service.ID = "duplicate"
		w.register(e.Node.Node, e.Service)
	},
}

// expectRepair fails unless the writer commits a change because of the damage.
// A catalog that is right afterwards may never have been wrong.
func (d *daemon) expectRepair(damageAndAwait func()) {
	d.t.Helper()
	const changes = "rollcall_writer_changes_total"
	before := d.metric(changes)
	damageAndAwait()
	eventually(d.t, d.counts(changes, before+1))
}

// This asserts a time bound, so its cases run beside each other but no other test.
func TestTheAuditRepairsWithinItsInterval(t *testing.T) {
	const interval = 3 * time.Second
	synced := func(t *testing.T) (*world, *cluster, *daemon) {
		t.Parallel()
		w := newWorld(t)
		c, writer := w.cluster("east"), w.writer("--audit-interval="+interval.String())
		c.deploy("web", "192.0.2.1", "192.0.2.2")
		c.watcher(writer.Address)
		writer.awaitSynced("east", time.Time{})
		return w, c, writer
	}
	for name, edit := range outsideEdits {
		t.Run(name, func(t *testing.T) {
			w, _, writer := synced(t)
			want := w.catalog()
			writer.expectRepair(func() {
				edit(w, w.instances("web")[0])
				within(t, interval, w.restored(want))
			})
		})
	}
	t.Run("snapshot restored", func(t *testing.T) {
		w, c, writer := synced(t)
		snapshot, err := w.consul.SaveSnapshot()
		check(t, err)
		c.deploy("web", "192.0.2.2", "192.0.2.3")
		w.await("web", passing("192.0.2.2", "192.0.2.3")...)
		want := w.catalog()
		writer.expectRepair(func() {
			check(t, w.consul.RestoreSnapshot(snapshot))
			within(t, interval, w.restored(want))
		})
	})
}

func TestARestoreToBeforeTheClusterExistedIsRepaired(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	empty, err := w.consul.SaveSnapshot()
	check(t, err)
	c := w.cluster("east")
	c.deploy("web", "192.0.2.1")
	writer := w.writer("--audit-interval=1s")
	c.watcher(writer.Address)
	w.await("web", passing("192.0.2.1")...)
	want := w.catalog()

	writer.expectRepair(func() {
		check(t, w.consul.RestoreSnapshot(empty))
		eventually(t, w.restored(want))
	})
}

func TestAnInstanceThatKeepsVanishingIsReportedAsAnotherSyncer(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, writer := w.cluster("east"), w.writer("--audit-interval=200ms")
	c.deploy("web", "192.0.2.1")
	watcher := c.watcher(writer.Address)
	contested := func() bool {
		cluster, err := writer.describeCluster("east")
		check(t, err)
		rejections := cluster.GetStream().GetRejections()
		return len(rejections) == 1 && rejections[0].GetReason() == rollcallv1.RejectionReason_REJECTION_REASON_CONTESTED
	}
	vanish := func() {
		outsideEdits["instance deleted"](w, w.await("web", passing("192.0.2.1")...)[0])
		w.await("web", passing("192.0.2.1")...)
	}

	vanish()
	if contested() {
		t.Fatal("one deletion was reported as another syncer")
	}
	eventually(t, func() error {
		vanish()
		if !contested() {
			return errors.New("no other syncer is reported")
		}
		return nil
	})
	watcher.awaitLog(w.namespace+"/web", "consul-k8s", "tag")
}

func TestSyncContinuesAfterConsulRestartsOrMoves(t *testing.T) {
	t.Parallel()
	w := newWorldWith(t, consul.Options{Persistent: true})
	c, name := w.cluster("east"), w.proxy(w.consul.Address)
	c.deploy("web", "192.0.2.1")
	c.watcher(w.writerVia(name.Address, "--audit-interval=1s").Address)
	w.await("web", passing("192.0.2.1")...)
	before := w.catalog()

	w.consul.Kill()
	c.deploy("web", "192.0.2.1", "192.0.2.2")
	check(t, w.consul.Restart(t.Context()))
	w.await("web", passing("192.0.2.1", "192.0.2.2")...)
	w.expectUntouched(before)

	// The name now leads to a server that knows nothing, with lower indexes.
	old := w.consul
	w.consul = consul.ForTest(t, consul.Options{})
	name.Retarget(w.consul.Address)
	old.Kill()
	w.await("web", passing("192.0.2.1", "192.0.2.2")...)
}
