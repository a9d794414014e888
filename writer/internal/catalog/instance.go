// Package catalog says how instances are laid out in Consul, and remembers what
// a cluster has there.
package catalog

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/consul"
)

// The meta keys that make up the mark.
const (
	MetaCluster = "rollcall-cluster"
	MetaService = "rollcall-service"
	MetaKey     = "rollcall-key"
	// MetaPort is on per-port instances only.
	MetaPort = "rollcall-port"
)

// The meta keys that consul-k8s sets too.
const (
	MetaSource    = "external-source"
	MetaNamespace = "external-k8s-ns"
	metaNodeName  = "external-k8s-node-name"
	metaZone      = "external-k8s-topology-zone"
	metaRefKind   = rules.MetaRefKind
	metaRefName   = rules.MetaRefName

	Source = "kubernetes"
)

// The kinds of endpoint that the writer tells apart.
const (
	Pod      = rollcallv1.EndpointKind_ENDPOINT_KIND_UNSPECIFIED
	NodePort = rollcallv1.EndpointKind_ENDPOINT_KIND_NODE_PORT
	Ingress  = rollcallv1.EndpointKind_ENDPOINT_KIND_INGRESS
	Backend  = rollcallv1.EndpointKind_ENDPOINT_KIND_BACKEND
)

// Key identifies an instance across restarts and releases. It is stored in
// Consul, so the way in which it is derived must never change.
type Key uint64

// KeyOf hashes what makes an instance itself, each part preceded by its length.
func KeyOf(cluster, service, consulName string, id rules.Identity) Key {
	text := make([]byte, 0, 256)
	for _, part := range []string{cluster, service, consulName, id.PortName, id.NodeName, id.Address} {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(binary.AppendUvarint(text, uint64(id.Port)))
	return Key(binary.BigEndian.Uint64(sum[:]))
}

func (k Key) String() string { return fmt.Sprintf("%016x", uint64(k)) }

// parseKey gives 0, which no wanted instance has, for a damaged key.
func parseKey(text string) Key {
	key, _ := strconv.ParseUint(text, 16, 64)
	return Key(key)
}

// Shared holds what the instances of one Service have in common.
type Shared struct {
	Cluster string
	Service string // namespace/name
	Name    string // in Consul
	Tags    []string
	Meta    []Pair
	Weight  int

	// PortTags take the place of Tags on per-port instances, by port name.
	PortTags map[string][]string
}

// Equal takes nil for other.
func (s *Shared) Equal(other *Shared) bool { return reflect.DeepEqual(s, other) }

// Pair is one entry of meta. A list of them is a fraction of a small map's size.
type Pair struct{ Key, Value string }

// PairsOf orders the pairs by key.
func PairsOf(meta map[string]string) []Pair {
	pairs := make([]Pair, 0, len(meta))
	for key, value := range meta {
		pairs = append(pairs, Pair{key, value})
	}
	slices.SortFunc(pairs, func(a, b Pair) int { return strings.Compare(a.Key, b.Key) })
	return pairs
}

// Wanted is an instance that a cluster calls for. It never changes once made.
type Wanted struct {
	Shared   *Shared
	Endpoint *rollcallv1.Endpoint
	Key      Key
	Digest   Digest
}

func Want(shared *Shared, endpoint *rollcallv1.Endpoint) *Wanted {
	w := &Wanted{Shared: shared, Endpoint: endpoint}
	w.Key = KeyOf(shared.Cluster, shared.Service, w.Name(), rules.IdentityOf(endpoint))
	// A digest is a sum over the meta pairs, so their map need not be built.
	registration := w.withoutMeta("")
	w.Digest = DigestOf(&registration)
	for key, value := range w.meta {
		w.Digest += digestPair(key, value)
	}
	return w
}

func (w *Wanted) Name() string { return rules.PerPortName(w.Shared.Name, w.Endpoint.GetPortName()) }

// Pod returns the pod behind the endpoint, or "".
func (w *Wanted) Pod() string { return rules.Pod(w.Endpoint.GetRefKind(), w.Endpoint.GetRefName()) }

// Unsure reports whether the endpoint lacks its preferred address: it has none, or only a node's fallback.
func (w *Wanted) Unsure() bool {
	return w.Endpoint.GetAddressUnknown() || w.Endpoint.GetFallback() && w.Endpoint.GetKind() == NodePort
}

func (w *Wanted) Look() Look { return LookOf(w.Endpoint) }

// LookOf returns the Look of an endpoint's instance.
func LookOf(e *rollcallv1.Endpoint) Look {
	return Look{Targeted: e.GetNodeName() != "" || e.GetRefName() != "", Added: addsCheck(e.GetKind())}
}

// IsAt reports whether an instance has the endpoint's address and port.
func (w *Wanted) IsAt(s *Stored) bool {
	return w.Endpoint.GetAddress() == s.Address && int(w.Endpoint.GetPort()) == s.Port
}

// NewID returns the ID for an instance that does not exist yet. It holds the
// name because newer servers do not let an ID change its name.
func (w *Wanted) NewID() string { return strings.ToLower(w.Name()) + "-" + w.Key.String() }

// Registration returns the instance as Consul stores it.
func (w *Wanted) Registration(id string) consul.Service {
	registration := w.withoutMeta(id)
	registration.Meta = make(map[string]string, len(w.Shared.Meta)+10)
	maps.Insert(registration.Meta, w.meta)
	return registration
}

func (w *Wanted) withoutMeta(id string) consul.Service {
	return consul.Service{
		ID:      id,
		Name:    w.Name(),
		Tags:    w.tags(),
		Address: w.Endpoint.GetAddress(),
		Port:    int(w.Endpoint.GetPort()),
		Weights: consul.Weights{Passing: w.Shared.Weight, Warning: 1},
	}
}

// meta yields the shared pairs, and then those whose keys rules.Meta keeps out of them.
func (w *Wanted) meta(yield func(key, value string) bool) {
	shared, endpoint := w.Shared, w.Endpoint
	for _, pair := range shared.Meta {
		if !yield(pair.Key, pair.Value) {
			return
		}
	}
	for _, pair := range [...]Pair{
		{MetaCluster, shared.Cluster},
		{MetaService, shared.Service},
		{MetaKey, w.Key.String()},
		{MetaPort, endpoint.GetPortName()},
		{MetaSource, Source},
		{MetaNamespace, rules.NamespaceOf(shared.Service)},
		{metaNodeName, endpoint.GetNodeName()},
		{metaZone, endpoint.GetZone()},
		{metaRefKind, endpoint.GetRefKind()},
		{metaRefName, endpoint.GetRefName()},
	} {
		if pair.Value != "" && !yield(pair.Key, pair.Value) {
			return
		}
	}
}

// Digest stands in for the fields of an instance that the writer sets, so that
// the fields need not be kept. It means nothing outside this process.
type Digest uint64

var digestSeed = maphash.MakeSeed()

// DigestOf ignores the ID, the indexes, and the difference between nil and empty.
func DigestOf(s *consul.Service) Digest {
	type scalars struct {
		name, address string
		port          int
		weights       consul.Weights
	}
	type tag struct {
		position int
		text     string
	}
	sum := maphash.Comparable(digestSeed, scalars{s.Name, s.Address, s.Port, s.Weights})
	for position, text := range s.Tags {
		sum += maphash.Comparable(digestSeed, tag{position, text})
	}
	digest := Digest(sum)
	for key, value := range s.Meta {
		digest += digestPair(key, value)
	}
	return digest
}

func digestPair(key, value string) Digest {
	return Digest(maphash.Comparable(digestSeed, [2]string{key, value}))
}
