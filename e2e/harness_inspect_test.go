package e2e

import (
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// describeCluster asks a plaintext writer about a cluster. It dials afresh, so
// that a restarted writer is reached at once.
func (d *daemon) describeCluster(id string) (*rollcallv1.Cluster, error) {
	conn, err := grpc.NewClient(d.Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	response, err := rollcallv1.NewInspectServiceClient(conn).ListClusters(d.t.Context(), &rollcallv1.ListClustersRequest{ClusterId: id})
	if err != nil {
		return nil, err
	}
	return response.GetClusters()[0], nil
}

// awaitCluster waits until a writer's description of a cluster is as wanted.
func (d *daemon) awaitCluster(id, want string, is func(*rollcallv1.Cluster) bool) (cluster *rollcallv1.Cluster) {
	d.t.Helper()
	eventually(d.t, func() (err error) {
		if cluster, err = d.describeCluster(id); err == nil && !is(cluster) {
			return fmt.Errorf("cluster %s is not %s: %v", id, want, cluster)
		}
		return err
	})
	return cluster
}

// awaitSynced waits until the writer has acked a snapshot on a stream that began after a time.
func (d *daemon) awaitSynced(id string, since time.Time) *rollcallv1.Cluster {
	d.t.Helper()
	return d.awaitCluster(id, "synced", func(c *rollcallv1.Cluster) bool {
		return c.GetStream().GetAckedSequence() > 0 && c.GetStream().GetConnectedAt().AsTime().After(since)
	})
}

// awaitResyncs waits until a watcher has sent so many more snapshots, and the writer has acked them.
func (d *daemon) awaitResyncs(id string, watcher *daemon, count int) {
	d.t.Helper()
	const snapshots = "rollcall_watcher_snapshots_total"
	received := d.awaitSynced(id, time.Time{}).GetStream().GetReceivedSequence()
	eventually(d.t, watcher.counts(snapshots, watcher.metric(snapshots)+float64(count)))
	d.awaitCluster(id, "resynced", func(c *rollcallv1.Cluster) bool { return c.GetStream().GetAckedSequence() >= received+uint64(count) })
}

func (d *daemon) awaitStale(id string) *rollcallv1.Cluster {
	d.t.Helper()
	return d.awaitCluster(id, "stale", func(c *rollcallv1.Cluster) bool {
		return c.GetState() == rollcallv1.LeaseState_LEASE_STATE_STALE && c.GetStaleSince() != nil
	})
}
