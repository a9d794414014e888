package mirror

import (
	"cmp"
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

// resource is one kind of object, in one namespace or all: the ways to read it, and the table that it fills.
type resource struct {
	name      string // as in an RBAC rule, and with any namespace
	namespace string
	store     store
	watch     func(context.Context, metav1.ListOptions) (watch.Interface, error)

	listObjects  listFunc
	listMetadata listFunc
	// listWithin lists within one namespace, if the kind has them: its own, or kube-system.
	listWithin listFunc
}

type typedClient[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// resourcesIn returns the kinds that are read in one namespace, or across all.
func (m *Mirror) resourcesIn(namespace string) []resource {
	resources := []resource{m.serviceResource(namespace)}
	if namespace != metav1.NamespaceAll && !m.selects(namespace) {
		return resources
	}
	resources = append(resources, newResource(m, discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), namespace, m.slices,
		func(in string) typedClient[*discoveryv1.EndpointSliceList] {
			return m.config.Client.DiscoveryV1().EndpointSlices(in)
		}))
	if m.config.Options.Ingress {
		resources = append(resources, newResource(m, networkingv1.SchemeGroupVersion.WithResource("ingresses"), namespace, m.ingresses,
			func(in string) typedClient[*networkingv1.IngressList] {
				return m.config.Client.NetworkingV1().Ingresses(in)
			}))
	}
	return resources
}

func (m *Mirror) serviceResource(namespace string) resource {
	return newResource(m, corev1.SchemeGroupVersion.WithResource("services"), namespace, m.services,
		func(in string) typedClient[*corev1.ServiceList] { return m.config.Client.CoreV1().Services(in) })
}

func (m *Mirror) nodeResource() resource {
	return newResource(m, corev1.SchemeGroupVersion.WithResource("nodes"), metav1.NamespaceAll, m.nodes,
		func(string) typedClient[*corev1.NodeList] { return m.config.Client.CoreV1().Nodes() })
}

func newResource[L runtime.Object](m *Mirror, kind schema.GroupVersionResource, namespace string, s store, in func(namespace string) typedClient[L]) resource {
	client := in(namespace)
	return resource{
		name: apierror.In(namespace, kind.GroupResource().String()), namespace: namespace, store: s, watch: client.Watch,
		listObjects: untyped(client), listMetadata: metadataOnly(m.config.Client, kind, namespace, untyped(client)),
		listWithin: untyped(in(cmp.Or(namespace, metav1.NamespaceSystem))),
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
	r.store.replace(r.namespace, objects)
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
