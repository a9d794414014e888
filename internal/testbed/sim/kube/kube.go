// Package kube is a Kubernetes API server in memory, with only the calls that a
// watcher makes. Unlike client-go's fake it honours contexts and resource
// versions, and lets a test delay or fail any request or event.
package kube

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// Server is one cluster's API server.
type Server struct {
	Services Table[*corev1.Service]
	Slices   Table[*discoveryv1.EndpointSlice]
	Nodes    Table[*corev1.Node]
	// UID is that of the kube-system namespace.
	UID string

	mu    sync.Mutex
	lease *coordinationv1.Lease
}

type object interface {
	metav1.Object
	runtime.Object
}

// Table holds the objects of one kind. A resource version is a position in its log.
type Table[T object] struct {
	mu      sync.Mutex
	objects map[string]T
	log     []watch.Event
	grown   chan struct{} // closed when the log grows; nil if nobody waits
}

// Put creates or replaces an object, which the caller must not change afterwards.
func (t *Table[T]) Put(o T) {
	t.mu.Lock()
	defer t.mu.Unlock()
	key, kind := o.GetNamespace()+"/"+o.GetName(), watch.Added
	if _, exists := t.objects[key]; exists {
		kind = watch.Modified
	} else if t.objects == nil {
		t.objects = map[string]T{}
	}
	o.SetResourceVersion(strconv.Itoa(len(t.log) + 1))
	t.objects[key] = o
	t.append(kind, o)
}

// Delete removes the object "namespace/name", if there is one.
func (t *Table[T]) Delete(key string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if o, exists := t.objects[key]; exists {
		delete(t.objects, key)
		o = o.DeepCopyObject().(T)
		o.SetResourceVersion(strconv.Itoa(len(t.log) + 1))
		t.append(watch.Deleted, o)
	}
}

// Expire ends the open watches, as a compaction does.
func (t *Table[T]) Expire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.append(watch.Error, &apierrors.NewResourceExpired("too old resource version").ErrStatus)
}

func (t *Table[T]) append(kind watch.EventType, o runtime.Object) {
	t.log = append(t.log, watch.Event{Type: kind, Object: o})
	if t.grown != nil {
		close(t.grown)
		t.grown = nil
	}
}

func (t *Table[T]) list() (items []runtime.Object, version string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(t.objects)) {
		items = append(items, t.objects[key].DeepCopyObject())
	}
	return items, strconv.Itoa(len(t.log))
}

// event waits for the event at a position in the log.
func (t *Table[T]) event(ctx context.Context, position int) (watch.Event, error) {
	for ctx.Err() == nil {
		t.mu.Lock()
		if position < len(t.log) {
			defer t.mu.Unlock()
			return *t.log[position].DeepCopy(), nil
		}
		if t.grown == nil {
			t.grown = make(chan struct{})
		}
		grown := t.grown
		t.mu.Unlock()
		select {
		case <-grown:
		case <-ctx.Done():
		}
	}
	return watch.Event{}, ctx.Err()
}
