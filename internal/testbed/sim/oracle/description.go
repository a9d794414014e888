package oracle

import (
	"cmp"
	"strings"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// description is a Service as the messages so far describe it.
type description struct {
	definition *rollcallv1.Definition // nil if it is refused
	endpoints  map[identity]*rollcallv1.Endpoint
	refusal    *rollcallv1.Refusal
}

type identity struct {
	portName, host string
	port           uint32
	backend        bool
}

func identityOf(e *rollcallv1.Endpoint) identity {
	switch e.GetKind() {
	case Node:
		return identity{portName: e.GetPortName(), host: e.GetNodeName()}
	case kindBackend:
		return identity{host: e.GetAddress(), backend: true}
	default:
		return identity{portName: e.GetPortName(), host: e.GetAddress(), port: e.GetPort()}
	}
}

func apply(services map[string]*description, updates []*rollcallv1.ServiceUpdate) {
	for _, update := range updates {
		name := update.GetService()
		if services[name] == nil || update.GetRefusal() != nil {
			services[name] = &description{endpoints: map[identity]*rollcallv1.Endpoint{}, refusal: update.GetRefusal()}
		}
		if update.GetDefinition() != nil {
			services[name].definition, services[name].refusal = update.GetDefinition(), nil
		}
		for _, e := range update.GetEndpoints() {
			services[name].endpoints[identityOf(e)] = e
		}
		for _, e := range update.GetRemovedEndpoints() {
			delete(services[name].endpoints, identityOf(e))
		}
		if update.GetRemoval() != nil {
			delete(services, name)
		}
	}
}

func (d *description) want(config Config) Want {
	if d.definition == nil {
		return Want{Refused: true}
	}
	want := Want{Guess: d.definition.GetGuess() != "", Instances: map[Instance]Look{}, Blank: map[Instance]Look{}}
	for _, e := range d.endpoints {
		if e.GetKind() == kindBackend {
			continue
		}
		name := strings.TrimSuffix(d.definition.GetConsulName()+"-"+e.GetPortName(), "-")
		instances, address := want.Instances, e.GetAddress()
		if e.GetAddressUnknown() {
			instances, address = want.Blank, config.AddressOf(e.GetKind(), e.GetNodeName())
		}
		instances[Instance{name, address, int(e.GetPort())}] = Look{
			Tags: strings.Join(d.definition.GetTags(), ","), Version: d.definition.GetMeta()["version"], Pod: e.GetRefName(), Ready: e.GetReady(),
		}
		want.Fallback = want.Fallback || e.GetFallback()
	}
	return want
}

func (d *description) backends(config Config) backends {
	switch {
	case d.refusal != nil && !d.refusal.GetListsBackends():
		return backends{}
	case len(d.endpoints) == 0:
		return noBackends
	}
	b := backends{described: true, ready: map[string]bool{}, whole: map[Kind]bool{}}
	for _, e := range d.endpoints {
		b.anyReady = b.anyReady || e.GetReady()
		if kind := e.GetKind(); kind == Pod || kind == kindBackend {
			b.ready[e.GetAddress()], b.whole[Pod] = b.ready[e.GetAddress()] || e.GetReady(), true
		}
		if e.GetNodeName() != "" {
			node := config.AddressOf(Node, e.GetNodeName())
			b.ready[node], b.whole[Node] = b.ready[node] || e.GetReady(), true
		}
	}
	return b
}

// version returns what a Service is as of a message. A nil description is a Service that the message lacks.
func (d *description) version(sequence uint64, config Config) version {
	if d == nil {
		return version{sequence: sequence}
	}
	return version{sequence, d.want(config), cmp.Or(d.definition.GetConsulName(), d.refusal.GetConsulName()), d.backends(config), false}
}
