package kube

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	typeddiscoveryv1 "k8s.io/client-go/kubernetes/typed/discovery/v1"
)

// Path lies between a client and the server. It is called for each request and
// each event of a watch, and may block or fail.
type Path func(ctx context.Context, verb, resource string) error

// Client returns a client. It panics on any call that a watcher does not make.
func (s *Server) Client(path Path) kubernetes.Interface { return client{link: link{s, path}} }

type link struct {
	server *Server
	path   Path
}

type client struct {
	kubernetes.Interface
	link
}

func (c client) CoreV1() typedcorev1.CoreV1Interface { return core{link: c.link} }

func (c client) DiscoveryV1() typeddiscoveryv1.DiscoveryV1Interface { return discovery{link: c.link} }

type core struct {
	typedcorev1.CoreV1Interface
	link
}

// unused pushes an interface one level down, so that a reader's methods win.
type (
	unusedServices struct{ typedcorev1.ServiceInterface }
	unusedNodes    struct{ typedcorev1.NodeInterface }
	unusedSlices   struct {
		typeddiscoveryv1.EndpointSliceInterface
	}
)

func (c core) Services(string) typedcorev1.ServiceInterface {
	return struct {
		unusedServices
		reader[*corev1.Service, *corev1.ServiceList]
	}{reader: newReader(c.path, "services", &c.server.Services, &corev1.ServiceList{})}
}

func (c core) Nodes() typedcorev1.NodeInterface {
	return struct {
		unusedNodes
		reader[*corev1.Node, *corev1.NodeList]
	}{reader: newReader(c.path, "nodes", &c.server.Nodes, &corev1.NodeList{})}
}

func (c core) Namespaces() typedcorev1.NamespaceInterface { return namespaces{link: c.link} }

func (core) Events(string) typedcorev1.EventInterface { return events{} }

type discovery struct {
	typeddiscoveryv1.DiscoveryV1Interface
	link
}

func (d discovery) EndpointSlices(string) typeddiscoveryv1.EndpointSliceInterface {
	return struct {
		unusedSlices
		reader[*discoveryv1.EndpointSlice, *discoveryv1.EndpointSliceList]
	}{reader: newReader(d.path, "endpointslices", &d.server.Slices, &discoveryv1.EndpointSliceList{})}
}

type namespaces struct {
	typedcorev1.NamespaceInterface
	link
}

func (n namespaces) Get(ctx context.Context, name string, _ metav1.GetOptions) (*corev1.Namespace, error) {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(n.server.UID)}}, n.path(ctx, "get", "namespaces")
}

// events discards what it is given.
type events struct{ typedcorev1.EventInterface }

func (events) CreateWithEventNamespace(event *corev1.Event) (*corev1.Event, error) { return event, nil }

func (events) PatchWithEventNamespace(event *corev1.Event, _ []byte) (*corev1.Event, error) {
	return event, nil
}

// reader lists and watches a table across all namespaces.
type reader[T object, List runtime.Object] struct {
	path     Path
	resource string
	table    *Table[T]
	empty    List
}

func newReader[T object, List runtime.Object](path Path, resource string, table *Table[T], empty List) reader[T, List] {
	return reader[T, List]{path, resource, table, empty}
}

func (r reader[T, List]) List(ctx context.Context, _ metav1.ListOptions) (List, error) {
	list := r.empty.DeepCopyObject().(List)
	items, version := r.table.list()
	if err := r.path(ctx, "list", r.resource); err != nil {
		return list, err
	}
	any(list).(metav1.ListInterface).SetResourceVersion(version)
	return list, meta.SetList(list, items)
}

func (r reader[T, List]) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	position, err := strconv.Atoi(options.ResourceVersion)
	if err != nil {
		return nil, err
	}
	if err := r.path(ctx, "watch", r.resource); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	w := watcher{make(chan watch.Event), stop}
	go r.deliver(ctx, position, w.events)
	return w, nil
}

func (r reader[T, List]) deliver(ctx context.Context, position int, events chan<- watch.Event) {
	defer close(events)
	for ; ; position++ {
		event, err := r.table.event(ctx, position)
		if err != nil || r.path(ctx, "event", r.resource) != nil {
			return
		}
		select {
		case events <- event:
		case <-ctx.Done():
		}
	}
}

type watcher struct {
	events chan watch.Event
	stop   func()
}

func (w watcher) ResultChan() <-chan watch.Event { return w.events }

func (w watcher) Stop() { w.stop() }
