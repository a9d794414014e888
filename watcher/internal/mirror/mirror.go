// Package mirror keeps a copy of the Kubernetes objects that translation reads,
// and knows whether that copy is current.
package mirror

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollcall/rollcall/internal/kubeapi"
	"github.com/rollcall/rollcall/internal/logonce"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/watcher/internal/imports"
	"github.com/rollcall/rollcall/watcher/internal/listwatch"
	"github.com/rollcall/rollcall/watcher/internal/translate"
)

// Config sets up a Mirror. The callbacks run under its lock: they must neither
// block nor call it.
type Config struct {
	Client  kubeapi.Client
	Options translate.Options
	// ClusterUID, if set, is used in place of a Namespace's.
	ClusterUID string
	// ServicesIn is a namespace whose Services are needed even if Options do not select it, or "".
	ServicesIn string
	// ProbeInterval is the time between checks that the API server answers.
	ProbeInterval time.Duration
	// OnChange names Services whose translation may have changed.
	OnChange func(services ...string)
	// OnListed says that everything was read afresh, and the mirror is current.
	OnListed func()
	// OnFailure says that a request failed or contact was lost.
	OnFailure func()
	// OnChecked says that a kind agreed with the cluster, or that the mirror was found wrong.
	OnChecked func(agreed bool)
	Logger    *slog.Logger
}

// Mirror is safe for concurrent use.
type Mirror struct {
	config Config
	turns  listwatch.Turns

	mu          sync.RWMutex
	services    *table[*corev1.Service]            // indexed by derived Consul name
	slices      *table[*discoveryv1.EndpointSlice] // indexed by Service
	ingresses   *table[*networkingv1.Ingress]      // indexed by Service
	httpRoutes  *table[*gatewayv1.HTTPRoute]       // indexed by Service and by Gateway
	grpcRoutes  *table[*gatewayv1.GRPCRoute]
	gateways    *table[*gatewayv1.Gateway]
	nodes       *table[*corev1.Node]
	scope       scope
	uid         string
	landmark    landmark
	err         error // why the mirror is not current
	lastContact time.Time
	// relistUntil is when the lease stops being renewed during a new list; see Relisting.
	relistUntil time.Time
	// followers fill the tables until failed is closed. There are none unless err is nil.
	followers []*follower
	failed    <-chan struct{}
	// undone has an entry for each resource. Only Run and that resource's follower use it.
	undone map[string]undoneStates
	warned logonce.Causes
}

// New returns a mirror that is empty until Run or Load.
func New(config Config) *Mirror {
	m := &Mirror{config: config, turns: listwatch.NewTurns(), err: errListing, undone: map[string]undoneStates{}}
	m.services = &table[*corev1.Service]{mirror: m, trim: translate.TrimService, indexValues: config.Options.DerivedNames, affects: m.withCollisions}
	m.slices = &table[*discoveryv1.EndpointSlice]{mirror: m, trim: translate.TrimSlice, indexValues: sliceOwner, affects: sliceOwner}
	m.ingresses = &table[*networkingv1.Ingress]{mirror: m, trim: translate.TrimIngress, indexValues: translate.Backends, affects: translate.Backends}
	m.httpRoutes = newRouteTable(m, translate.TrimHTTPRoute, translate.HTTPRoute)
	m.grpcRoutes = newRouteTable(m, translate.TrimGRPCRoute, translate.GRPCRoute)
	m.gateways = &table[*gatewayv1.Gateway]{mirror: m, trim: translate.TrimGateway, indexValues: unindexed[*gatewayv1.Gateway], affects: m.servicesBehind}
	m.nodes = &table[*corev1.Node]{mirror: m, trim: translate.TrimNode, indexValues: unindexed[*corev1.Node], affects: m.nodePortsOn}
	return m
}

// Services lists every Service as "namespace/name", in order.
func (m *Mirror) Services() []string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Sorted(maps.Keys(m.services.objects))
}

// ServicesWhere returns, in order, the trimmed Services that match. match runs under the lock.
func (m *Mirror) ServicesWhere(match func(*corev1.Service) bool) (services []*corev1.Service) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, service := range m.services.objects {
		if match(service) {
			services = append(services, service)
		}
	}
	slices.SortFunc(services, func(a, b *corev1.Service) int { return strings.Compare(keyOf(a), keyOf(b)) })
	return services
}

// Translate returns a Service and what it calls for, or nil if there is none.
func (m *Mirror) Translate(key string) (*corev1.Service, translate.Result) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	service := m.services.objects[key]
	if service == nil {
		return nil, translate.Result{}
	}
	return service, m.config.Options.Translate(m.input(service))
}

// WithInput calls read with all that a Service's translation reads, unless there is
// no such Service. read runs under the lock: it must not call the mirror, or keep the Input.
func (m *Mirror) WithInput(key string, read func(translate.Input)) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if service := m.services.objects[key]; service != nil {
		read(m.input(service))
	}
}

func (m *Mirror) input(service *corev1.Service) translate.Input {
	key := keyOf(service)
	var badImport string
	if _, err := imports.Parse(m.config.Options, service); err != nil {
		badImport = err.Error()
	}
	return translate.Input{
		Service:        service,
		Slices:         m.slices.lookup(key),
		Ingresses:      m.ingresses.lookup(key),
		HTTPRoutes:     m.httpRoutes.lookup(key),
		GRPCRoutes:     m.grpcRoutes.lookup(key),
		Gateways:       m.gateways.objects,
		WhyUnread:      m.whyUnread,
		Nodes:          m.nodes.objects,
		WhyNoNodes:     m.scope.nodes.missingRight(),
		BadImport:      badImport,
		NameCollisions: m.collisions(service),
	}
}

// Service returns a trimmed Service, or nil.
func (m *Mirror) Service(key string) *corev1.Service {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.services.objects[key]
}

// WithSlices returns a Service, or nil, and the slices that name it. ok is false
// if the mirror is not current, or the namespace is Denied.
func (m *Mirror) WithSlices(key string) (_ *corev1.Service, _ []*discoveryv1.EndpointSlice, ok bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	namespace := rules.NamespaceOf(key)
	return m.services.objects[key], m.slices.lookup(key), m.currentIn(namespace)
}

// InNamespace returns a namespace's Services by name. ok is as for WithSlices.
func (m *Mirror) InNamespace(namespace string) (_ map[string]*corev1.Service, ok bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	services := map[string]*corev1.Service{}
	for _, service := range m.services.objects {
		if service.Namespace == namespace {
			services[service.Name] = service
		}
	}
	return services, m.currentIn(namespace)
}

// Slice returns the slice "namespace/name", or nil.
func (m *Mirror) Slice(key string) *discoveryv1.EndpointSlice {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.slices.objects[key]
}

// ServicesAndOrphans is like Services, and adds the missing Services that slices still name.
func (m *Mirror) ServicesAndOrphans() []string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	keys := slices.AppendSeq(slices.Collect(maps.Keys(m.services.objects)), maps.Keys(m.slices.index))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// collisions maps each derived Consul name of a Service to another Service that
// has it too.
func (m *Mirror) collisions(service *corev1.Service) map[string]string {
	collisions, key := map[string]string{}, keyOf(service)
	for _, name := range m.services.indexValues(service) {
		keys := m.services.index[name]
		if i := slices.IndexFunc(keys, func(other string) bool { return other != key }); i >= 0 {
			collisions[name] = keys[i]
		}
	}
	return collisions
}

// withCollisions returns a Service, and the others whose Consul names it may have
// begun or ceased to collide with. A name that more than two Services have is
// skipped, because those collide whatever this one does.
func (m *Mirror) withCollisions(service *corev1.Service) []string {
	services := []string{keyOf(service)}
	for _, name := range m.services.indexValues(service) {
		if keys := m.services.index[name]; len(keys) <= 2 {
			services = append(services, keys...)
		}
	}
	return services
}

func sliceOwner(slice *discoveryv1.EndpointSlice) []string {
	return []string{slice.Namespace + "/" + slice.Labels[discoveryv1.LabelServiceName]}
}

// nodePortsOn returns the NodePort Services with an endpoint on a node. It scans:
// addresses of nodes change too seldom to be worth an index entry per endpoint.
func (m *Mirror) nodePortsOn(node *corev1.Node) (services []string) {
	onNode := func(e discoveryv1.Endpoint) bool { return e.NodeName != nil && *e.NodeName == node.Name }
	reachesNode := func(s *discoveryv1.EndpointSlice) bool { return slices.ContainsFunc(s.Endpoints, onNode) }
	for key, service := range m.services.objects {
		if translate.AtNodePorts(service) && slices.ContainsFunc(m.slices.lookup(key), reachesNode) {
			services = append(services, key)
		}
	}
	return services
}
