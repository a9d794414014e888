package rpc

import (
	"context"
	"slices"
	"strings"
	"sync"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/inspect"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/store"
)

// relay runs long work and sends its progress. The work never waits for the caller.
func (h *Handlers) relay(ctx context.Context, clusterID string, send func(*rollcallv1.Progress) error,
	work func(context.Context, store.Progress) error,
) error {
	return h.serve(ctx, func(ctx context.Context) (err error) {
		b := &progressBuffer{cluster: strings.ToLower(strings.TrimSpace(clusterID)), news: make(chan struct{}, 1)}
		done := h.calls.work(func() error { return work(ctx, b.add) })
		for finished := false; !finished; {
			select {
			case <-b.news:
			case err = <-done:
				finished = true
			}
			if err := b.flush(send); err != nil {
				return err
			}
		}
		if err == nil && b.sent == 0 {
			return send(&rollcallv1.Progress{})
		}
		return err
	})
}

// progressBuffer gathers progress until it is sent.
type progressBuffer struct {
	cluster string
	news    chan struct{}
	sent    int

	mu      sync.Mutex
	pending []plan.Change
	left    int
}

func (b *progressBuffer) add(changes []plan.Change, left int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pending, b.left = append(b.pending, changes...), left
	select {
	case b.news <- struct{}{}:
	default:
	}
}

func (b *progressBuffer) flush(send func(*rollcallv1.Progress) error) error {
	b.mu.Lock()
	pending, total := b.pending, b.sent+len(b.pending)+b.left
	b.pending = nil
	b.mu.Unlock()
	for changes := range slices.Chunk(pending, perMessage) {
		b.sent += len(changes)
		if err := send(&rollcallv1.Progress{Changes: describeChanges(b.cluster, changes), Done: inspect.Count(b.sent), Total: inspect.Count(total)}); err != nil {
			return err
		}
	}
	return nil
}
