package console

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/output"
	"github.com/rollcall/rollcall/internal/remote"
)

const (
	retryPause = time.Second
	// surveyPause is the time between looks for writers that are not yet watched.
	surveyPause = 30 * time.Second
)

// Events prints changes as writers commit them, until ctx ends. It outlasts
// writers that stop, and warns that changes may be missing.
func (c Console) Events(ctx context.Context, request *rollcallv1.WatchChangesRequest) error {
	f := &feed{Console: c, request: request, watched: map[string]bool{}, warned: map[string]bool{}}
	follow := f.followFleet
	if request.GetClusterId() != "" {
		follow = f.followCluster
	}
	if err := follow(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

// feed merges the changes of several writers.
type feed struct {
	Console
	request *rollcallv1.WatchChangesRequest

	mu      sync.Mutex // also orders the output
	started bool       // whether any watch has been in place
	watched map[string]bool
	warned  map[string]bool
}

// followCluster goes wherever the cluster's stream goes.
func (f *feed) followCluster(ctx context.Context) error {
	// Any other error comes again below.
	if _, err := f.Clusters(ctx, f.request.GetClusterId()); status.Code(err) == codes.NotFound {
		output.Line(f.Err, "No cluster %s has connected yet; waiting for it.", f.request.GetClusterId())
	}
	for {
		err := f.Writers.Call(ctx, func(conn *remote.Conn) error { return f.watch(ctx, conn) })
		if err := f.tolerate(ctx, err); err != nil {
			return err
		}
		pause(ctx, retryPause)
	}
}

// followFleet watches the writer that answers, and each that has a cluster.
func (f *feed) followFleet(ctx context.Context) error {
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
			return f.tolerate(ctx, err)
		})
	}
	group.Go(func() error {
		// After a loss, watchers take a moment to move: look again soon, then less often.
		for wait := surveyPause; ; wait = min(2*wait, surveyPause) {
			if err := f.tolerate(ctx, f.survey(ctx, start)); err != nil {
				return err
			}
			select {
			case <-ctx.Done():
			case <-time.After(wait):
			case <-lost:
				wait = retryPause / 2
				pause(ctx, retryPause)
			}
		}
	})
	return group.Wait()
}

func (f *feed) survey(ctx context.Context, start func(*remote.Conn)) error {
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
func (f *feed) watch(ctx context.Context, conn *remote.Conn) error {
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

// tolerate turns the loss of a writer into a warning, once the feed has worked.
func (f *feed) tolerate(ctx context.Context, err error) error {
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

func (f *feed) isWatched(writer string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.watched[writer]
}

func (f *feed) setWatched(writer string, watched bool) (changed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	changed = f.watched[writer] != watched
	f.watched[writer] = watched
	return changed
}

func (f *feed) announce(writer string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.started = true
	clear(f.warned)
	output.Line(f.Err, "Watching the writer at %s.", writer)
}

func (f *feed) warn(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.warned[err.Error()] {
		f.warned[err.Error()] = true
		output.Line(f.Err, "Changes may be missing: %v", err)
	}
}

func (f *feed) print(event *rollcallv1.WatchChangesResponse) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.json() {
		return output.JSONLine(f.Out, event)
	}
	if event.GetSkipped() > 0 {
		output.Line(f.Err, "Skipped %s: they came faster than they were read.", counted(event.GetSkipped(), "change"))
	}
	change, instance := event.GetChange(), event.GetChange().GetInstance()
	_, err := fmt.Fprintln(f.Out, output.Text(fmt.Sprintf("%s  %-7s %-8s %s  %s  %s  %s  %s",
		event.GetTime().AsTime().UTC().Format("2006-01-02T15:04:05.000Z"), word(change.GetKind()), word(change.GetReason()),
		instance.GetClusterId(), instance.GetService(), instance.GetConsulName(), endpoint(instance), word(instance.GetHealth()))))
	return err
}
