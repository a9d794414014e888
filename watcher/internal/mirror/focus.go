package mirror

import (
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rollcall/rollcall/watcher/internal/listwatch"
	"github.com/rollcall/rollcall/watcher/internal/translate"
)

// This file narrows a Load to what bears on a few Services. It adds only selectors to the requests
// of a whole Load, so the account's rights give the same scope.

// fewNames is how many names are asked for one by one. For more, a whole list is cheaper.
const fewNames = listwatch.AtOnce

// LoadFor is Load for a few Services, and returns their keys in order. They are the Service key if
// it exists, and otherwise all that match. The mirror then has all that their translation, imports and
// gates read, and may lack anything else. match runs under the lock.
func (m *Mirror) LoadFor(ctx context.Context, key string, match func(*corev1.Service) bool) (keys []string, err error) {
	m.setScope(m.scope) // The tables that no list fills must exist too.
	err = m.withinRights(ctx, func() (err error) {
		keys, err = m.loadFor(ctx, key, match)
		return err
	})
	return keys, err
}

func (m *Mirror) loadFor(ctx context.Context, key string, match func(*corev1.Service) bool) (keys []string, _ error) {
	found, alone, err := m.findServices(ctx, key, match)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 { // A missing right may be why.
		return nil, readEach(ctx, m.resources(), func(ctx context.Context, r resource) error {
			_, err := r.metadata.TryList(ctx)
			return err
		})
	}
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() error { return m.loadSurroundings(reading, found) })
	if alone {
		group.Go(func() error { return m.addNamesakes(reading, found[0]) })
	}
	for _, service := range found {
		keys = append(keys, keyOf(service))
	}
	return keys, group.Wait()
}

// findServices loads the Service key alone if it can. No selector finds a Consul name, so otherwise it loads every Service.
func (m *Mirror) findServices(ctx context.Context, key string, match func(*corev1.Service) bool) (_ []*corev1.Service, alone bool, _ error) {
	all := m.resourcesOf(m.services)
	if namespace, name, _ := strings.Cut(key, "/"); len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Label(name)) == 0 {
		narrowed := within(all, namespace)
		for i := range narrowed {
			if !m.config.Options.ReadinessGates { // A pod's gate waits for every Service that the pod backs.
				narrowed[i] = narrowed[i].where("metadata.name=" + name)
			}
		}
		if err := loadEach(ctx, narrowed); err != nil {
			return nil, false, err
		}
		if service := m.Service(key); service != nil {
			return []*corev1.Service{service}, true, nil
		}
	}
	err := loadEach(ctx, all)
	return m.ServicesWhere(match), false, err
}

// addNamesakes adds the Services whose Consul names may collide with a Service's. Only a warning depends on
// them, so it asks the API server's cache: etcd cannot find a name without reading every namespace.
func (m *Mirror) addNamesakes(ctx context.Context, service *corev1.Service) error {
	resources := m.resourcesOf(m.services)
	for i := range resources {
		resources[i].objects.Cached = true
	}
	return addNamed(ctx, resources, translate.Namesakes(m.config.Options, service))
}

// loadSurroundings loads all kinds but Services. Routes and Gateways are read whole, since any
// namespace's may lead to a Service.
func (m *Mirror) loadSurroundings(ctx context.Context, services []*corev1.Service) error {
	var namespaces, names []string
	for _, service := range services {
		namespaces, names = append(namespaces, service.Namespace), append(names, service.Name)
	}
	endpointSlices := within(m.resourcesOf(m.slices), namespaces...)
	// An import must know which names of slices are taken.
	if names = distinct(names); len(names) <= fewNames && !m.config.Options.ReadinessGates && !slices.ContainsFunc(services, translate.Imports) {
		for i := range endpointSlices {
			endpointSlices[i].objects.Labels = discoveryv1.LabelServiceName + " in (" + strings.Join(names, ",") + ")"
		}
	}
	err := loadEach(ctx, slices.Concat(endpointSlices, within(m.resourcesOf(m.ingresses), namespaces...), m.resourcesOf(m.httpRoutes, m.grpcRoutes, m.gateways)))
	if err != nil {
		return err
	}
	return m.loadNodes(ctx, services)
}

// loadNodes loads the Nodes at whose addresses the Services may have instances.
func (m *Mirror) loadNodes(ctx context.Context, services []*corev1.Service) error {
	gated := m.config.Options.ReadinessGates // A pod at its gate may be in no slice yet.
	if gated {
		services = m.ServicesWhere(func(s *corev1.Service) bool {
			return slices.ContainsFunc(services, func(found *corev1.Service) bool { return found.Namespace == s.Namespace })
		})
	}
	if !slices.ContainsFunc(services, translate.AtNodePorts) {
		return nil
	}
	hosts := map[string]bool{}
	for _, service := range services {
		_, endpointSlices, _ := m.WithSlices(keyOf(service))
		for _, slice := range endpointSlices {
			for _, e := range slice.Endpoints {
				if e.NodeName != nil {
					hosts[*e.NodeName] = true
				}
			}
		}
	}
	// Even a Service without endpoints is refused if Nodes are forbidden, which only a request shows.
	if gated || len(hosts) == 0 || len(hosts) > fewNames {
		return loadEach(ctx, m.resourcesOf(m.nodes))
	}
	return addNamed(ctx, m.resourcesOf(m.nodes), slices.Collect(maps.Keys(hosts)))
}

// resourcesOf returns what the scope allows of the resources that fill some tables.
func (m *Mirror) resourcesOf(tables ...store) []resource {
	return slices.DeleteFunc(m.resources(), func(r resource) bool { return !slices.Contains(tables, r.store) })
}

// within narrows resources to some namespaces, as far as a selector can.
func within(resources []resource, namespaces ...string) (narrowed []resource) {
	namespaces = distinct(namespaces)
	for _, r := range resources {
		if r.namespace == metav1.NamespaceAll && len(namespaces) == 1 {
			narrowed = append(narrowed, r.where("metadata.namespace="+namespaces[0]))
		} else if r.namespace == metav1.NamespaceAll || slices.Contains(namespaces, r.namespace) {
			narrowed = append(narrowed, r)
		}
	}
	return narrowed
}

// where adds a term to the field selector. The term is not escaped, so its value must be a name.
func (r resource) where(term string) resource {
	r.objects.Selector = strings.TrimPrefix(r.objects.Selector+","+term, ",")
	return r
}

// addNamed adds to the tables the objects that have any of some names. Where each namespace needs its
// own list, it adds all objects, or the requests would be the namespaces times the names.
func addNamed(ctx context.Context, resources []resource, names []string) error {
	var named []resource
	for _, r := range resources {
		if r.namespace != metav1.NamespaceAll && len(names) > 1 {
			named = append(named, r)
			continue
		}
		for _, name := range names {
			named = append(named, r.where("metadata.name="+name))
		}
	}
	return readEach(ctx, named, func(ctx context.Context, r resource) error {
		_, err := r.objects.List(ctx, r.store.add)
		return err
	})
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
