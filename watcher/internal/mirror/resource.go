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

// requestTimeout bounds one page of a list, or one read of the cluster's UID.
const requestTimeout = 30 * time.Second

// resource lists and watches one kind of object, and fills its table.
type resource struct {
	name    string // as in an RBAC rule
	example runtime.Object
	store   cache.ReflectorStore
	page    pager.ListPageFunc
	watch   cache.WatchFuncWithContext
}

type typedClient[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func (m *Mirror) resources() []resource {
	client := m.config.Client
	resources := []resource{
		newResource("services", client.CoreV1().Services(metav1.NamespaceAll), m.services),
		newResource("endpointslices.discovery.k8s.io", client.DiscoveryV1().EndpointSlices(metav1.NamespaceAll), m.slices),
		newResource("nodes", client.CoreV1().Nodes(), m.nodes),
	}
	if m.config.Options.Ingress {
		resources = append(resources, newResource("ingresses.networking.k8s.io", client.NetworkingV1().Ingresses(metav1.NamespaceAll), m.ingresses))
	}
	return resources
}

func newResource[T object, L runtime.Object](name string, client typedClient[L], t *table[T]) resource {
	var example T
	page := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		// A reflector would accept any version, so an API server with a stale
		// cache could hide Services, and the next snapshot would reap them.
		options.ResourceVersion = ""
		list, err := client.List(ctx, options)
		if err != nil {
			return nil, apierror.Explain("list", name, err)
		}
		return list, meta.EachListItem(list, func(o runtime.Object) error { t.trim(o.(T)); return nil })
	}
	return resource{name: name, example: example, store: t, page: page, watch: client.Watch}
}

// load lists once.
func (r resource) load(ctx context.Context) error {
	var items []any
	err := pager.New(r.page).EachListItem(ctx, metav1.ListOptions{}, func(o runtime.Object) error {
		items = append(items, o)
		return nil
	})
	if err != nil {
		return err
	}
	return r.store.Replace(items, "")
}

// errInterrupted means that a watch ended and cannot be resumed. That happens now
// and then in a healthy cluster.
var errInterrupted = errors.New("was interrupted")

// run lists, calls onWatching, and watches until anything goes wrong. Unlike an
// informer it never retries, so no failure goes unnoticed.
func (r resource) run(ctx context.Context, onWatching func()) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	onWatching = sync.OnceFunc(onWatching)
	source := noWatchList{&cache.ListWatch{
		// Use our context, because the one from the reflector's pager never ends.
		ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return r.page(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			w, err := r.watch(ctx, options)
			if err != nil {
				fail(apierror.Explain("watch", r.name, err))
				return nil, err
			}
			onWatching()
			return w, nil
		},
	}}
	err := cache.NewReflectorWithOptions(source, r.example, r.store, cache.ReflectorOptions{Name: r.name}).ListAndWatchWithContext(ctx)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return cmp.Or(errors.Unwrap(err), err) // The reflector's prefix names a Go type.
	default:
		return fmt.Errorf("the watch of %s %w", r.name, errInterrupted)
	}
}

// noWatchList keeps a reflector from streaming its first list through a watch,
// so that an open watch always means a complete table.
type noWatchList struct{ *cache.ListWatch }

func (noWatchList) IsWatchListSemanticsUnSupported() bool { return true }
