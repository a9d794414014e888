package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Contents are a server's objects in the order of their keys. They must not be changed.
type Contents struct {
	Services []*corev1.Service
	Slices   []*discoveryv1.EndpointSlice
}

// Contents returns the present Services and slices.
func (s *Server) Contents() Contents {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.contents()
}

func (s *Server) contents() (c Contents) {
	byName := func(a, b objectKey) int { return strings.Compare(a.name, b.name) }
	for _, key := range slices.SortedFunc(maps.Keys(s.store.objects), byName) {
		switch o := s.store.objects[key].(type) {
		case *corev1.Service:
			c.Services = append(c.Services, o)
		case *discoveryv1.EndpointSlice:
			c.Slices = append(c.Slices, o)
		}
	}
	return c
}

// LeaseHolder returns the identity in the Lease, or "".
func (s *Server) LeaseHolder() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lease == nil || s.lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *s.lease.Spec.HolderIdentity
}

// Write is a client's request that the server has accepted.
type Write struct {
	// Old is nil for a creation, and New for a deletion. They are the same if the
	// request changed nothing.
	Old, New      metav1.Object
	Before, After Contents
}

// Request is a client's write on its way to the server.
type Request struct {
	Verb, Resource, Name string
	// Apply carries it out. If that succeeds it calls observe, with the server locked.
	Apply func(observe func(Write)) error
}

// Carrier takes a request to the server. It may apply it at any time or never,
// whatever it returns.
type Carrier func(context.Context, Request) error

// rewrite gives what is to replace a stored object. Either may be nil.
type rewrite func(stored object) (object, error)

func (k kind) request(verb, namespace, name string, next rewrite) Request {
	return Request{verb, k.resource, name, func(observe func(Write)) error {
		k.server.mu.Lock()
		defer k.server.mu.Unlock()
		key := objectKey{k.resource, namespace + "/" + name}
		stored, before := k.server.store.objects[key], k.server.contents()
		if stored == nil && verb != "create" {
			return apierrors.NewNotFound(k.group(), name)
		}
		written, err := next(stored)
		switch {
		case err != nil:
			return err
		case written == nil:
			k.delete(key)
		case reflect.DeepEqual(written, stored):
			written = stored
		default:
			k.put(written)
		}
		observe(Write{stored, written, before, k.server.contents()})
		return nil
	}}
}

func (k kind) group() schema.GroupResource { return schema.GroupResource{Resource: k.resource} }

func (k kind) creation(o object) rewrite {
	return func(stored object) (object, error) {
		if stored != nil {
			return nil, apierrors.NewAlreadyExists(k.group(), o.GetName())
		}
		k.server.created++
		o.SetUID(types.UID(fmt.Sprint("created-", k.server.created)))
		return o, validate(o, nil)
	}
}

// update is unconditional if the object has neither a version nor a UID.
func (k kind) update(o object) rewrite {
	return func(stored object) (object, error) {
		if err := k.checkPreconditions(stored, o.GetUID(), o.GetResourceVersion()); err != nil {
			return nil, err
		}
		o.SetUID(stored.GetUID())
		o.SetResourceVersion(stored.GetResourceVersion())
		o.SetManagedFields(stored.GetManagedFields())
		return o, validate(o, stored)
	}
}

func (k kind) deletion(uid types.UID, version string) rewrite {
	return func(stored object) (object, error) { return nil, k.checkPreconditions(stored, uid, version) }
}

func (k kind) checkPreconditions(stored object, uid types.UID, version string) error {
	if uid != "" && uid != stored.GetUID() || version != "" && version != stored.GetResourceVersion() {
		return apierrors.NewConflict(k.group(), stored.GetName(), errors.New("the object has been modified"))
	}
	return nil
}
