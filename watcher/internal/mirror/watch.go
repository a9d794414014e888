package mirror

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/rollcall/rollcall/watcher/internal/apierror"
)

// errInterrupted means that a watch ended and cannot be resumed. That happens now
// and then in a healthy cluster.
var errInterrupted = errors.New("was interrupted")

// openWatch is one watch request.
type openWatch struct {
	// events is closed when the watch has ended. Then err says why, or is nil
	// after a clean end.
	events chan watch.Event
	err    error
	// answered is closed when the watch is accepted, or err says why it is not.
	answered chan struct{}
	stop     context.CancelFunc
	began    time.Time
}

// startWatch returns at once, so that a request that gets no answer is only
// silence.
func (r resource) startWatch(ctx context.Context, from version) *openWatch {
	ctx, stop := context.WithCancel(ctx)
	w := &openWatch{events: make(chan watch.Event), answered: make(chan struct{}), stop: stop, began: time.Now()}
	go func() {
		defer close(w.events)
		// The server's timeout only clears up after a watcher that has vanished.
		source, err := r.watch(ctx, metav1.ListOptions{
			ResourceVersion: from.String(), AllowWatchBookmarks: true, TimeoutSeconds: new(int64(2 * watchLifetime / time.Second)),
		})
		w.err = apierror.Explain("watch", r.name, err)
		close(w.answered)
		if err != nil {
			return
		}
		defer source.Stop()
		w.forward(ctx, source.ResultChan())
	}()
	return w
}

func (w *openWatch) forward(ctx context.Context, events <-chan watch.Event) {
	for {
		select {
		case <-ctx.Done():
			return
		case event, open := <-events:
			if !open {
				return
			}
			select {
			case <-ctx.Done():
			case w.events <- event:
			}
		}
	}
}
