package mirror

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/watcher/internal/listwatch"
)

type object = listwatch.Object

// store is a table of any kind.
type store interface {
	trimObject(object)
	put(object)
	add(object)
	drop(object)
	replace(namespace string, objects []object)
}

// table holds the objects of one kind, with one index. Readers hold the mirror's
// lock. Stored objects are never modified.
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

// keyOf returns "namespace/name", or the name of an object that has no namespace.
func keyOf(o metav1.Object) string {
	if o.GetNamespace() == "" {
		return o.GetName()
	}
	return o.GetNamespace() + "/" + o.GetName()
}

func (t *table[T]) lookup(value string) []T {
	objects := make([]T, len(t.index[value]))
	for i, key := range t.index[value] {
		objects[i] = t.objects[key]
	}
	return objects
}

// affectedBy returns the Services that depend on the objects under an index value.
func (t *table[T]) affectedBy(value string) (services []string) {
	for _, o := range t.lookup(value) {
		services = append(services, t.affects(o)...)
	}
	return services
}

func unindexed[T object](T) []string { return nil }

func (t *table[T]) trimObject(o object) { t.trim(o.(T)) }

// put trims an object in place and stores it. It ignores changes to unused fields.
func (t *table[T]) put(item object) {
	o := item.(T)
	t.trim(o)
	t.mirror.mu.Lock()
	defer t.mirror.mu.Unlock()
	if !reflect.DeepEqual(t.objects[keyOf(o)], o) {
		affected := t.remove(keyOf(o))
		t.insert(o)
		t.mirror.config.OnChange(append(affected, t.affects(o)...)...)
	}
}

// add trims an object in place and stores it, unless the table has it already. It does not call OnChange.
func (t *table[T]) add(item object) {
	t.trimObject(item)
	t.mirror.mu.Lock()
	defer t.mirror.mu.Unlock()
	if _, has := t.objects[keyOf(item)]; !has {
		t.insert(item.(T))
	}
}

func (t *table[T]) drop(o object) {
	t.mirror.mu.Lock()
	defer t.mirror.mu.Unlock()
	t.mirror.config.OnChange(t.remove(keyOf(o))...)
}

// replace takes the trimmed objects of one namespace, or of all. It does not call
// OnChange, because OnListed follows and causes a snapshot.
func (t *table[T]) replace(namespace string, objects []object) {
	t.mirror.mu.Lock()
	defer t.mirror.mu.Unlock()
	if namespace == metav1.NamespaceAll {
		t.objects, t.index = make(map[string]T, len(objects)), map[string][]string{}
	}
	for key, o := range t.objects {
		if o.GetNamespace() == namespace {
			t.remove(key)
		}
	}
	for _, o := range objects {
		t.insert(o.(T))
	}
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
