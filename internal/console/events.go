package console

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/internal/logonce"
	"github.com/rollcall/rollcall/internal/output"
	"github.com/rollcall/rollcall/internal/remote"
)

const (
	retryDelay = time.Second
	// slowSearches is the count at which discoverBackoff reaches its longest delay.
	slowSearches = 6
	// maxWarnings is above the number of writers that could be unreachable at once.
	maxWarnings = 1000
)

// discoverBackoff spaces out the searches for writers that are not yet watched.
var discoverBackoff = backoff.Schedule{First: retryDelay, Last: 30 * time.Second}

// Events prints changes as writers commit them, until ctx ends. It outlasts
// writers that stop, and warns that changes may be missing.
func (c Console) Events(ctx context.Context, request *rollcallv1.WatchChangesRequest) error {
	f := &eventFollower{Console: c, request: request, watched: map[string]bool{}, warned: logonce.Causes{Limit: maxWarnings}}
	follow := f.followFleet
	if request.GetClusterId() != "" {
		follow = f.followCluster
	}
	if err := follow(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

// eventFollower merges the changes of several writers.
type eventFollower struct {
	Console
	request *rollcallv1.WatchChangesRequest

	mu      sync.Mutex // also orders the output
	started bool       // whether any watch has been in place
	watched map[string]bool
	warned  logonce.Causes
}

// followCluster watches the writer that has the cluster's stream, and moves on
// when the stream does.
func (f *eventFollower) followCluster(ctx context.Context) error {
	// Other errors are ignored here, because the watch below will meet them too.
	if _, err := f.Clusters(ctx, f.request.GetClusterId()); status.Code(err) == codes.NotFound {
		output.Line(f.Err, "No cluster %s has connected yet; waiting for it.", f.request.GetClusterId())
	}
	for {
		err := f.Writers.Call(ctx, func(conn *remote.Conn) error { return f.watch(ctx, conn) })
		if err := f.warnOrFail(ctx, err); err != nil {
			return err
		}
		backoff.Sleep(ctx, retryDelay)
	}
}

// followFleet watches the writer that answers, and each that has a cluster.
func (f *eventFollower) followFleet(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	lost := make(chan struct{}, 1)
	start := func(conn *remote.Conn) {
		group.Go(func() error {
			defer conn.Close()
			err := f.watch(ctx, conn)
			// A caller that may see only its own cluster is sent on to that cluster's writer.
			next := remote.RedirectIn(err)
			if err == nil || next != "" && f.isWatched(next) {
				return nil
			}
			select {
			case lost <- struct{}{}:
			default:
			}
			if next != "" {
				return nil
			}
			return f.warnOrFail(ctx, err)
		})
	}
	group.Go(func() error {
		// When a writer is lost, its clusters take a moment to move to others. So
		// search again soon, and then less and less often.
		for searches := slowSearches; ; searches++ {
			if err := f.warnOrFail(ctx, f.discover(ctx, start)); err != nil {
				return err
			}
			select {
			case <-ctx.Done():
			case <-time.After(discoverBackoff.Delay(searches)):
			case <-lost:
				searches = 0
				backoff.Sleep(ctx, retryDelay)
			}
		}
	})
	return group.Wait()
}

// discover calls start for the first writer that answers, and for each other one
// that has a stream and is not watched.
func (f *eventFollower) discover(ctx context.Context, start func(*remote.Conn)) error {
	first, err := f.Writers.Any(ctx)
	if err != nil {
		return err
	}
	clusters, err := listClusters(ctx, first, "")
	start(first)
	tried := map[string]bool{first.Writer: true}
	for _, cluster := range clusters {
		writer := cluster.GetWriter()
		if !cluster.GetConnected() || tried[writer] || f.isWatched(writer) {
			continue
		}
		tried[writer] = true
		if conn, err := f.Writers.Named(ctx, writer); err != nil {
			f.warn(err)
		} else {
			start(conn)
		}
	}
	return err
}

// watch prints one writer's changes until that fails. It returns nil at once if
// the writer is watched already.
func (f *eventFollower) watch(ctx context.Context, conn *remote.Conn) error {
	first := f.setWatched(conn.Writer, true)
	if !first {
		return nil
	}
	defer f.setWatched(conn.Writer, false)
	stream, err := rollcallv1.NewInspectServiceClient(conn).WatchChanges(ctx, f.request)
	if err != nil {
		return remote.Plain(err)
	}
	if header, _ := stream.Header(); header != nil { // Without one, Recv has the error.
		f.announce(conn.Writer)
	}
	for {
		event, err := stream.Recv()
		if err != nil {
			return remote.Plain(err)
		}
		if err := f.print(event); err != nil {
			return err
		}
	}
}

// warnOrFail returns err, unless it is the loss of a writer after some watch has
// worked. That is only a warning.
func (f *eventFollower) warnOrFail(ctx context.Context, err error) error {
	f.mu.Lock()
	started := f.started
	f.mu.Unlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if started && (status.Code(err) == codes.Unavailable || remote.RedirectIn(err) != "") {
		f.warn(err)
		return nil
	}
	return err
}

func (f *eventFollower) isWatched(writer string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.watched[writer]
}

func (f *eventFollower) setWatched(writer string, watched bool) (changed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	changed = f.watched[writer] != watched
	f.watched[writer] = watched
	return changed
}

func (f *eventFollower) announce(writer string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.started = true
	f.warned.Reset()
	output.Line(f.Err, "Watching the writer at %s.", writer)
}

func (f *eventFollower) warn(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.warned.First(err.Error()) {
		output.Line(f.Err, "Changes may be missing: %v", err)
	}
}

func (f *eventFollower) print(event *rollcallv1.WatchChangesResponse) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.json() {
		return output.JSONLine(f.Out, event)
	}
	if event.GetSkipped() > 0 {
		output.Line(f.Err, "Skipped %s: they came faster than they were read.", plural(event.GetSkipped(), "change"))
	}
	change, instance := event.GetChange(), event.GetChange().GetInstance()
	_, err := fmt.Fprintln(f.Out, output.Text(fmt.Sprintf("%s  %-7s %-8s %s  %s  %s  %s  %s",
		event.GetTime().AsTime().UTC().Format("2006-01-02T15:04:05.000Z"), enumName(change.GetKind()), enumName(change.GetReason()),
		instance.GetClusterId(), instance.GetService(), instance.GetConsulName(), endpoint(instance), healthAndPod(instance))))
	return err
}

// healthAndPod keeps the pod in its column if the instance has no check.
func healthAndPod(instance *rollcallv1.Instance) string {
	health := enumName(instance.GetHealth())
	if instance.GetPod() == "" {
		return health
	}
	return cmp.Or(health, "-") + "  " + instance.GetPod()
}
