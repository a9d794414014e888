// Package listwatch lists and watches one kind of Kubernetes object. Unlike an informer it
// never retries and never accepts a stale list, so its caller learns of every failure.
package listwatch

import (
	"context"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/rollcall/rollcall/internal/kubeapi"
	"github.com/rollcall/rollcall/watcher/internal/apierror"
)

const (
	// RequestTimeout bounds one page of a list, and the wait for a watch to be accepted.
	RequestTimeout = 30 * time.Second

	pageSize = 500
)

// Object is a Kubernetes object of any kind.
type Object interface {
	metav1.Object
	runtime.Object
}

// Version is a resource version, or 0 from a client that has none. Versions are
// compared only within a kind, since kinds may be kept in different stores.
type Version uint64

// VersionOf returns the version of an object or a list.
func VersionOf(o interface{ GetResourceVersion() string }) Version {
	number, err := strconv.ParseUint(o.GetResourceVersion(), 10, 64)
	if err != nil {
		return 0
	}
	return Version(number)
}

func (v Version) String() string { return strconv.FormatUint(uint64(v), 10) }

// ListFunc makes one list request.
type ListFunc func(context.Context, metav1.ListOptions) (runtime.Object, error)

// Source is one kind of object, in one namespace or all. Its errors name it, and have a cure.
type Source struct {
	// Name is as in an RBAC rule, and with any namespace.
	Name string
	// Selector, if set, is the field selector of List and Watch.
	Selector string
	// Labels, if set, is the label selector of List.
	Labels string
	// Cached lets the API server answer List from its cache, which may lag.
	Cached bool
	// Lister makes the list requests.
	Lister ListFunc
	watch  func(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// New returns the source that a client reads.
func New[T, L runtime.Object](name string, client kubeapi.Resource[T, L]) Source {
	return Source{Name: name, watch: client.Watch, Lister: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, options)
	}}
}

// List visits the objects of a consistent list, a page at a time, and returns its version. Unless
// Cached, it names no resource version, since a list from a lagging cache could hide objects.
func (s Source) List(ctx context.Context, visit func(Object)) (Version, error) {
	options := metav1.ListOptions{FieldSelector: s.Selector, LabelSelector: s.Labels, Limit: pageSize}
	if s.Cached {
		options.ResourceVersion, options.Limit = "0", 0
	}
	for {
		page, pageMeta, err := s.page(ctx, options)
		if err != nil {
			return 0, err
		}
		err = meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
			visit(item.(Object))
			return nil
		})
		if options.Continue = pageMeta.GetContinue(); err != nil || options.Continue == "" {
			return VersionOf(pageMeta), err
		}
	}
}

// Peek makes one list request, and returns only the version of the answer.
func (s Source) Peek(ctx context.Context, options metav1.ListOptions) (Version, error) {
	_, pageMeta, err := s.page(ctx, options)
	if err != nil {
		return 0, err
	}
	return VersionOf(pageMeta), nil
}

func (s Source) page(ctx context.Context, options metav1.ListOptions) (runtime.Object, metav1.ListInterface, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	page, err := s.Lister(ctx, options)
	if err != nil {
		return nil, nil, apierror.Explain("list", s.Name, err)
	}
	pageMeta, err := meta.ListAccessor(page)
	return page, pageMeta, err
}

// TryList finds out cheaply whether List would be served. If not, it also returns the verb that failed.
func (s Source) TryList(ctx context.Context) (verb string, _ error) {
	_, err := s.Peek(ctx, metav1.ListOptions{Limit: 1})
	return "list", err
}

// TryListAndWatch is TryList for List and Watch.
func (s Source) TryListAndWatch(ctx context.Context) (verb string, _ error) {
	version, err := s.Peek(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return "list", err
	}
	w := s.Watch(ctx, version, RequestTimeout)
	defer w.Stop()
	return "watch", w.Accepted(ctx)
}
