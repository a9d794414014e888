package oracle

import (
	"strings"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// description is a Service as the messages so far describe it.
type description struct {
	definition *rollcallv1.Definition // nil if it is refused
	endpoints  map[identity]*rollcallv1.Endpoint
}

type identity struct {
	portName, host string
	port           uint32
}

func identityOf(e *rollcallv1.Endpoint) identity {
	if e.GetKind() == rollcallv1.EndpointKind_ENDPOINT_KIND_NODE_PORT {
		return identity{e.GetPortName(), e.GetNodeName(), 0}
	}
	return identity{e.GetPortName(), e.GetAddress(), e.GetPort()}
}

func apply(services map[string]*description, updates []*rollcallv1.ServiceUpdate) {
	for _, update := range updates {
		name := update.GetService()
		if services[name] == nil || update.GetRefusal() != nil {
			services[name] = &description{endpoints: map[identity]*rollcallv1.Endpoint{}}
		}
		if update.GetDefinition() != nil {
			services[name].definition = update.GetDefinition()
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

func (d *description) want(addressOf func(node string) string) Want {
	if d == nil {
		return Want{}
	}
	want := Want{Refused: d.definition == nil, Instances: map[Instance]Look{}, Blank: map[Instance]Look{}}
	for _, e := range d.endpoints {
		name := strings.TrimSuffix(d.definition.GetConsulName()+"-"+e.GetPortName(), "-")
		instances, address := want.Instances, e.GetAddress()
		if e.GetAddressUnknown() {
			instances, address = want.Blank, addressOf(e.GetNodeName())
		}
		instances[Instance{name, address, int(e.GetPort())}] = Look{
			Tags: strings.Join(d.definition.GetTags(), ","), Version: d.definition.GetMeta()["version"], Pod: e.GetRefName(), Ready: e.GetReady(),
		}
	}
	return want
}
