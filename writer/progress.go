package writer

import (
	"context"
	"slices"
	"strings"
	"sync"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/cluster"
	"github.com/rollcall/rollcall/writer/internal/plan"
)

// relay runs long work and sends its progress. The work never waits for the caller.
func (w *Writer) relay(ctx context.Context, clusterID string, send func(*rollcallv1.Progress) error,
	work func(context.Context, cluster.Progress) error,
) error {
	ctx, end, err := w.calls.begin(ctx)
	if err != nil {
		return err
	}
	defer end()
	t := &tally{cluster: strings.ToLower(strings.TrimSpace(clusterID)), news: make(chan struct{}, 1)}
	done := w.calls.work(func() error { return work(ctx, t.add) })
	for finished := false; !finished; {
		select {
		case <-t.news:
		case err = <-done:
			finished = true
		}
		if err := t.flush(send); err != nil {
			return err
		}
	}
	if err == nil && t.sent == 0 {
		err = send(&rollcallv1.Progress{})
	}
	return w.statusOf(ctx, err)
}

// tally holds the progress that has not been sent yet.
type tally struct {
	cluster string
	news    chan struct{}
	sent    int

	mu      sync.Mutex
	pending []plan.Change
	left    int
}

func (t *tally) add(changes []plan.Change, left int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pending, t.left = append(t.pending, changes...), left
	select {
	case t.news <- struct{}{}:
	default:
	}
}

func (t *tally) flush(send func(*rollcallv1.Progress) error) error {
	t.mu.Lock()
	pending, total := t.pending, t.sent+len(t.pending)+t.left
	t.pending = nil
	t.mu.Unlock()
	for changes := range slices.Chunk(pending, perMessage) {
		t.sent += len(changes)
		if err := send(&rollcallv1.Progress{Changes: describeChanges(t.cluster, changes), Done: count(t.sent), Total: count(total)}); err != nil {
			return err
		}
	}
	return nil
}
