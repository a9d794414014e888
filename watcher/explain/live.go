package explain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/console"
	"github.com/rollcall/rollcall/watcher"
)

// liveCluster is the kubeconfig's cluster as a writer knows it.
type liveCluster struct {
	console console.Console
	// cluster is nil if the writer has no record of it.
	cluster *rollcallv1.Cluster
	// predecessor is the cluster whose ID this one has been offered, or nil.
	predecessor *rollcallv1.Cluster
	concerns    []string
	// ahead has, by Service, the reads of instances that have begun.
	ahead map[string]func() ([]*rollcallv1.Instance, error)
}

func (x Explainer) findLiveCluster(ctx context.Context) (*liveCluster, error) {
	w, err := x.newWatcher()
	if err != nil {
		return nil, err
	}
	id, uid, err := w.Identity(ctx)
	if err != nil {
		return nil, err
	}
	live := &liveCluster{console: console.Console{Writers: x.Writers}}
	clusters, err := live.console.Records(ctx)
	if err != nil {
		return nil, consulUnknown(err)
	}
	// If no ID was given, match by UID too: the running watcher may have a --cluster-id.
	clusters = slices.DeleteFunc(clusters, func(c *rollcallv1.Cluster) bool {
		return c.GetId() != id && (x.Config.ClusterID != "" || c.GetUid() != uid)
	})
	switch {
	case len(clusters) == 0:
		live.concerns = []string{fmt.Sprintf("the writer has no record of cluster %s; start its watcher, or check --cluster-id and --cluster-uid", id)}
	case len(clusters) > 1:
		return nil, classified{fmt.Errorf("this cluster syncs as both %s and %s; choose one with --cluster-id", clusters[0].GetId(), clusters[1].GetId()), ErrFlags}
	case clusters[0].GetUid() != uid && clusters[0].GetSuccessorUid() == uid:
		live.predecessor = clusters[0]
		live.concerns = []string{fmt.Sprintf("the ID %s is offered to this cluster, which takes it when its watcher connects", id)}
	case clusters[0].GetUid() != uid && clusters[0].GetError() == "":
		live.concerns = []string{fmt.Sprintf("the ID %s belongs to another cluster, with UID %q; check --kubeconfig, --cluster-id and --cluster-uid", id, clusters[0].GetUid())}
	default:
		live.cluster = clusters[0]
	}
	return live, nil
}

// addDetail adds to the cluster's record what the writer with its stream knows.
func (l *liveCluster) addDetail(ctx context.Context) {
	if l.cluster != nil {
		l.cluster, l.concerns = l.console.Detail(ctx, l.cluster)
	}
}

// readAhead starts to read the instances of "namespace/name", so that Consul works while Kubernetes does.
func (l *liveCluster) readAhead(ctx context.Context, service string) {
	if id := l.cluster.GetId(); id != "" && strings.Contains(service, "/") {
		read := sync.OnceValues(func() ([]*rollcallv1.Instance, error) { return l.console.InstancesOf(ctx, id, service) })
		l.ahead = map[string]func() ([]*rollcallv1.Instance, error){service: read}
		go read() //nolint:errcheck // instancesOf gets the result.
	}
}

func (l *liveCluster) instancesOf(ctx context.Context, service string) ([]*rollcallv1.Instance, error) {
	if l.cluster == nil {
		return nil, nil
	}
	if read := l.ahead[service]; read != nil {
		return read()
	}
	return l.console.InstancesOf(ctx, l.cluster.GetId(), service)
}

func (l *liveCluster) compare(ctx context.Context, w *watcher.Watcher, e *watcher.Explanation) error {
	stored, err := l.instancesOf(ctx, e.Service)
	if err != nil {
		return err
	}
	e.Compare(l.cluster, stored)
	e.Consul.Concerns = l.concerns
	if e.Imports == nil || l.cluster == nil {
		return nil
	}
	return l.console.Writers.Call(ctx, func(conn *grpc.ClientConn) error {
		w.CompareImports(ctx, conn, l.cluster, e)
		return nil
	})
}

// withLeftInstances extends a "no such Service" error if Consul still has instances of that name,
// such as kept instances.
func (l *liveCluster) withLeftInstances(ctx context.Context, name string, err error) error {
	if !errors.Is(err, ErrNoService) {
		return err
	}
	switch stored, listErr := l.instancesOf(ctx, name); {
	case listErr != nil:
		return fmt.Errorf("%w; what Consul has is unknown: %w", err, listErr)
	case len(stored) > 0:
		return fmt.Errorf("%w; Consul still has instances of it (%d), and `rollcall status %s` may say why", err, len(stored), l.cluster.GetId())
	}
	return err
}
