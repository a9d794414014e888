package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"google.golang.org/protobuf/types/known/durationpb"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// awaitMetrics waits until each series, given as a name and labels with spaces
// between them, has its value. A negative one stands for any above 0.
func (d *daemon) awaitMetrics(want map[string]float64) {
	d.t.Helper()
	for series, value := range want {
		parts := strings.Fields(series)
		eventually(d.t, func() error {
			if got := d.metric(parts[0], parts[1:]...); got != value && (value >= 0 || got <= 0) {
				return fmt.Errorf("%s is %v, want %v", series, got, value)
			}
			return nil
		})
	}
}

func TestBothSidesCountTheirWorkAndAreQuietWhenIdle(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	consul := w.consulGateway()
	writer, c := w.writerVia(consul.URL, "--log-format", "json", "--audit-interval", "300ms"), w.cluster("a")
	c.deploy("checkout", "192.0.2.1")
	watcher := c.watcher(writer.Address, "--log-format", "json", "--resync-interval", "1s")
	w.await("checkout", "192.0.2.1:8080 passing")
	watcher.awaitLog("in sync")
	c.deploy("checkout", "192.0.2.2", "192.0.2.3")
	w.await("checkout", "192.0.2.2:8080 passing", "192.0.2.3:8080 passing")

	writer.awaitMetrics(map[string]float64{
		`rollcall_writer_changes_total kind="add"`: 3, `rollcall_writer_changes_total kind="remove"`: 1,
		`rollcall_writer_cluster_instances cluster="a"`: 2, `rollcall_writer_cluster_connected cluster="a"`: 1,
		"rollcall_writer_commit_delay_seconds_count": -1, "rollcall_writer_batch_operations_sum": -1,
		`grpc_server_msg_received_total grpc_method="Sync"`: -1,
	})
	watcher.awaitMetrics(map[string]float64{
		"rollcall_watcher_instances": 2, "rollcall_watcher_connected": 1, "rollcall_watcher_change_to_ack_seconds_count": -1,
		`grpc_client_msg_sent_total grpc_method="Sync"`: -1,
	})

	logs, audits, start := writer.Log()+watcher.Log(), consul.count(startsAudit), time.Now()
	writer.awaitResyncs("a", watcher, 2)
	eventually(t, consul.saw(audits+2, startsAudit))
	time.Sleep(2500*time.Millisecond - time.Since(start))
	if now := writer.Log() + watcher.Log(); now != logs {
		t.Errorf("idle, the logs grew from:\n%s\nto:\n%s", logs, now)
	}
	for line := range strings.Lines(logs) {
		if !json.Valid([]byte(line)) {
			t.Errorf("this is not JSON: %s", line)
		}
	}
	for _, d := range []*daemon{writer, watcher} {
		check(t, d.answers("/readyz", 200)())
		if _, body, err := d.get("/metrics"); err != nil || strings.Contains(body, "checkout") || strings.Contains(body, "192.0.2.") {
			t.Errorf("a label of %s names a Service or an instance: %v", d.Args[0], err)
		}
	}
}

func TestAWritersMetricsAndProbesShowTrouble(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	way := w.proxy(w.consul.Address)
	writer, services := w.writerVia(way.Address, "--audit-interval", "300ms"), manyServices(14)
	brief := hello("brief")
	brief.Lease = &rollcallv1.LeasePolicy{Ttl: durationpb.New(3 * time.Second)}
	w.connect(writer.Address, brief).snapshot().awaitAck().leave()
	w.connect(writer.Address, hello("a")).snapshot(services...).awaitAck().snapshot(services[0], service("consul", "192.0.2.1")).awaitAck()
	lost := w.instances("s0")[0]
	check(t, errorOf(w.consul.Client.Catalog().Deregister(&api.CatalogDeregistration{Node: lost.Node.Node, ServiceID: lost.Service.ID}, nil)))
	writer.awaitMetrics(map[string]float64{
		`rollcall_writer_cluster_held_instances cluster="a"`: 13, `rollcall_writer_cluster_rejected_services cluster="a"`: 1,
		`rollcall_writer_rejections_total reason="refused"`: 1, "rollcall_writer_repairs_total": 1,
		`rollcall_writer_cluster_stale cluster="brief"`: 1, `rollcall_writer_cluster_stale cluster="a"`: 0, "rollcall_writer_consul_up": 1,
	})

	way.Close()
	eventually(t, writer.answers("/readyz", 503))
	check(t, writer.answers("/healthz", 200)())
	writer.awaitMetrics(map[string]float64{"rollcall_writer_consul_up": 0, `rollcall_writer_errors_total kind="unavailable"`: -1})
	w.cli(writer.Address)("status").exits(t, 1, "the writer's request to Consul failed")
}
