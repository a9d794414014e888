package mirror

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/rollcall/rollcall/watcher/internal/apierror"
)

const (
	// requestTimeout bounds one page of a list, or one probe.
	requestTimeout = 30 * time.Second

	pageSize = 500
)

type listFunc func(context.Context, metav1.ListOptions) (runtime.Object, error)

// resource is one kind of object: the ways to read it, and the table that it fills.
type resource struct {
	name  string // as in an RBAC rule
	store store
	watch func(context.Context, metav1.ListOptions) (watch.Interface, error)

	listObjects  listFunc
	listMetadata listFunc
	// listSystem lists within kube-system, if the kind has namespaces.
	listSystem listFunc
}

type typedClient[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func (m *Mirror) resources() []resource {
	const all, system = metav1.NamespaceAll, metav1.NamespaceSystem
	core, discovery := m.config.Client.CoreV1(), m.config.Client.DiscoveryV1()
	resources := []resource{
		newResource(m, corev1.SchemeGroupVersion.WithResource("services"), m.services, core.Services(all), core.Services(system)),
		newResource(m, discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), m.slices,
			discovery.EndpointSlices(all), discovery.EndpointSlices(system)),
		newResource(m, corev1.SchemeGroupVersion.WithResource("nodes"), m.nodes, core.Nodes(), core.Nodes()),
	}
	if m.config.Options.Ingress {
		networking := m.config.Client.NetworkingV1()
		resources = append(resources, newResource(m, networkingv1.SchemeGroupVersion.WithResource("ingresses"), m.ingresses,
			networking.Ingresses(all), networking.Ingresses(system)))
	}
	return resources
}

func newResource[L runtime.Object](m *Mirror, kind schema.GroupVersionResource, s store, all, system typedClient[L]) resource {
	return resource{
		name: kind.GroupResource().String(), store: s, watch: all.Watch,
		listObjects: untyped(all), listMetadata: metadataOnly(m.config.Client, kind, untyped(all)), listSystem: untyped(system),
	}
}

func untyped[L runtime.Object](client typedClient[L]) listFunc {
	return func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, options)
	}
}

// listing says which objects the cluster had at one resource version.
type listing struct {
	version version
	stamps  map[string]stamp
}

// load fills the table from a list.
func (r resource) load(ctx context.Context) (listing, error) {
	var objects []object
	listed, err := r.list(ctx, r.listObjects, func(o object) {
		r.store.trimObject(o)
		objects = append(objects, o)
	})
	if err != nil {
		return listing{}, err
	}
	r.store.replace(objects)
	return listed, nil
}

// list reads all pages of a consistent list. It names no version, or an API server
// whose cache lags could hide Services, and the next snapshot would reap them.
func (r resource) list(ctx context.Context, from listFunc, visit func(object)) (listing, error) {
	listed := listing{stamps: map[string]stamp{}}
	options := metav1.ListOptions{Limit: pageSize}
	for {
		page, pageMeta, err := r.request(ctx, from, options)
		if err != nil {
			return listing{}, err
		}
		err = meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
			o := item.(object)
			listed.stamps[keyOf(o)] = stampOf(o)
			visit(o)
			return nil
		})
		if err != nil {
			return listing{}, err
		}
		listed.version, options.Continue = parseVersion(pageMeta.GetResourceVersion()), pageMeta.GetContinue()
		if options.Continue == "" {
			return listed, nil
		}
	}
}

func (r resource) request(ctx context.Context, from listFunc, options metav1.ListOptions) (runtime.Object, metav1.ListInterface, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	page, err := from(ctx, options)
	if err != nil {
		return nil, nil, apierror.Explain("list", r.name, err)
	}
	pageMeta, err := meta.ListAccessor(page)
	return page, pageMeta, err
}
