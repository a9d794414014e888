package mirror

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

type object interface {
	metav1.Object
	runtime.Object
}

// table holds the objects of one kind, with one index. It is a reflector's
// store, and so is up to date the moment that a list or an event is applied.
// Readers hold the mirror's lock. Stored objects are never modified.
type table[T object] struct {
	mirror *Mirror
	trim   func(T)
	// indexValues returns the values under which an object is indexed.
	indexValues func(T) []string
	// affects returns the Services that depend on an object.
	affects func(T) []string

	objects map[string]T
	index   map[string][]string // index value → sorted object keys
}

func keyOf(o metav1.Object) string { return cache.MetaObjectToName(o).String() }

func (t *table[T]) lookup(value string) []T {
	objects := make([]T, len(t.index[value]))
	for i, key := range t.index[value] {
		objects[i] = t.objects[key]
	}
	return objects
}

// Add implements cache.ReflectorStore.
func (t *table[T]) Add(item any) error { return t.Update(item) }

// Update implements cache.ReflectorStore. It ignores changes to unused fields.
func (t *table[T]) Update(item any) error {
	o := t.trimmed(item)
	t.mirror.mu.Lock()
	defer t.mirror.mu.Unlock()
	if !reflect.DeepEqual(t.objects[keyOf(o)], o) {
		affected := t.remove(keyOf(o))
		t.insert(o)
		t.mirror.config.OnChange(append(affected, t.affects(o)...)...)
	}
	return nil
}

// Delete implements cache.ReflectorStore.
func (t *table[T]) Delete(item any) error {
	t.mirror.mu.Lock()
	defer t.mirror.mu.Unlock()
	t.mirror.config.OnChange(t.remove(keyOf(item.(T)))...)
	return nil
}

// Replace implements cache.ReflectorStore. The items are trimmed already. It
// does not call OnChange, because OnListed follows and causes a snapshot.
func (t *table[T]) Replace(items []any, _ string) error {
	t.mirror.mu.Lock()
	defer t.mirror.mu.Unlock()
	t.objects, t.index = make(map[string]T, len(items)), map[string][]string{}
	for _, item := range items {
		t.insert(item.(T))
	}
	return nil
}

// Resync implements cache.ReflectorStore.
func (t *table[T]) Resync() error { return nil }

// trimmed trims an event's object in place. That is safe, because the reflector
// reads the resource version before it calls the store.
func (t *table[T]) trimmed(item any) T {
	o := item.(T)
	t.trim(o)
	return o
}

func (t *table[T]) insert(o T) {
	key := keyOf(o)
	t.objects[key] = o
	for _, value := range t.indexValues(o) {
		if i, found := slices.BinarySearch(t.index[value], key); !found {
			t.index[value] = slices.Insert(t.index[value], i, key)
		}
	}
}

func (t *table[T]) remove(key string) (affected []string) {
	o, ok := t.objects[key]
	if !ok {
		return nil
	}
	delete(t.objects, key)
	for _, value := range t.indexValues(o) {
		if i, found := slices.BinarySearch(t.index[value], key); found {
			t.index[value] = slices.Delete(t.index[value], i, i+1)
		}
		if len(t.index[value]) == 0 {
			delete(t.index, value)
		}
	}
	return t.affects(o)
}
