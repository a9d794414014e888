package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"github.com/rollcall/rollcall/watcher/internal/apierror"
)

// requestTimeout bounds one page of a list, and the first request of a round.
const requestTimeout = 30 * time.Second

// feed fills one table from the API server.
type feed struct {
	resource string // as in an RBAC rule
	example  runtime.Object
	store    cache.ReflectorStore
	page     pager.ListPageFunc
	watch    cache.WatchFuncWithContext
}

type typedClient[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func (m *Mirror) feeds() []feed {
	client := m.config.Client
	feeds := []feed{
		newFeed("services", client.CoreV1().Services(metav1.NamespaceAll), m.services),
		newFeed("endpointslices.discovery.k8s.io", client.DiscoveryV1().EndpointSlices(metav1.NamespaceAll), m.slices),
		newFeed("nodes", client.CoreV1().Nodes(), m.nodes),
	}
	if m.config.Options.Ingress {
		feeds = append(feeds, newFeed("ingresses.networking.k8s.io", client.NetworkingV1().Ingresses(metav1.NamespaceAll), m.ingresses))
	}
	return feeds
}

func newFeed[T object, L runtime.Object](resource string, client typedClient[L], t *table[T]) feed {
	var example T
	page := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		// A reflector would accept any version, so an API server with a stale
		// cache could hide Services, and the next snapshot would reap them.
		options.ResourceVersion = ""
		list, err := client.List(ctx, options)
		if err != nil {
			return nil, apierror.Explain("list", resource, err)
		}
		return list, meta.EachListItem(list, func(o runtime.Object) error { t.trim(o.(T)); return nil })
	}
	return feed{resource: resource, example: example, store: t, page: page, watch: client.Watch}
}

// load lists once.
func (f feed) load(ctx context.Context) error {
	var items []any
	err := pager.New(f.page).EachListItem(ctx, metav1.ListOptions{}, func(o runtime.Object) error {
		items = append(items, o)
		return nil
	})
	if err != nil {
		return err
	}
	return f.store.Replace(items, "")
}

// errInterrupted is the end of a watch that cannot be resumed. That happens now
// and then in a healthy cluster.
var errInterrupted = errors.New("was interrupted")

// run lists, calls watching, and watches until anything goes wrong. Unlike an
// informer it never retries, so no failure goes unnoticed.
func (f feed) run(ctx context.Context, watching func()) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	watching = sync.OnceFunc(watching)
	source := pagedLists{&cache.ListWatch{
		// The reflector's pager has a context of its own, which never ends.
		ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return f.page(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			w, err := f.watch(ctx, options)
			if err != nil {
				fail(apierror.Explain("watch", f.resource, err))
				return nil, err
			}
			watching()
			return w, nil
		},
	}}
	err := cache.NewReflectorWithOptions(source, f.example, f.store, cache.ReflectorOptions{Name: f.resource}).ListAndWatchWithContext(ctx)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return cmp.Or(errors.Unwrap(err), err) // The reflector's prefix names a Go type.
	default:
		return fmt.Errorf("the watch of %s %w", f.resource, errInterrupted)
	}
}

// pagedLists keeps a reflector from streaming its first list through a watch,
// so that an open watch always means a complete table.
type pagedLists struct{ *cache.ListWatch }

func (pagedLists) IsWatchListSemanticsUnSupported() bool { return true }
