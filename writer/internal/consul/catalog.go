package consul

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
)

const (
	filteredHeader = "X-Consul-Results-Filtered-By-ACLs"
	indexHeader    = "X-Consul-Index"
)

type Node struct {
	ID          string            `json:",omitempty"`
	Name        string            `json:"Node"`
	Address     string            `json:",omitempty"`
	Datacenter  string            `json:",omitempty"`
	Meta        map[string]string `json:",omitempty"`
	ModifyIndex uint64            `json:",omitempty"`
}

type Service struct {
	ID          string
	Name        string            `json:"Service"`
	Tags        []string          `json:",omitempty"`
	Address     string            `json:",omitempty"`
	Port        int               `json:",omitempty"`
	Ports       []NamedPort       `json:",omitempty"`
	Meta        map[string]string `json:",omitempty"`
	Weights     Weights           `json:",omitzero"`
	CreateIndex uint64            `json:",omitempty"`
	ModifyIndex uint64            `json:",omitempty"`
}

// NamedPort is one of an instance's ports on Consul 1.22 and later.
type NamedPort struct {
	Port    int
	Default bool
}

type Weights struct{ Passing, Warning int }

// DefaultPort returns Port or, for an instance with named ports, the default one.
func (s *Service) DefaultPort() int {
	if i := slices.IndexFunc(s.Ports, func(p NamedPort) bool { return p.Default }); i >= 0 && s.Port == 0 {
		return s.Ports[i].Port
	}
	return s.Port
}

type Check struct {
	Node        string
	ID          string `json:"CheckID"`
	Name        string `json:",omitempty"`
	Status      string `json:",omitempty"`
	Notes       string `json:",omitempty"`
	Output      string `json:",omitempty"`
	ServiceID   string `json:",omitempty"`
	ServiceName string `json:",omitempty"`
	Type        string `json:",omitempty"`
}

// filtered reports whether Consul says that ACLs hid a part of an answer.
func filtered(header http.Header) bool { return header.Get(filteredHeader) == "true" }

// absent is a name that no node and no node meta key is expected to have.
const absent = "rollcall-probe"

// Stamp differs whenever any node, instance or check has changed.
type Stamp struct{ services, checks string }

// Probe returns the catalog's stamp. It asks two questions whose answers are
// empty, and whose indexes cover whole tables.
func (c *Client) Probe(ctx context.Context) (Stamp, error) { return c.probe(ctx, c.lookups) }

func (c *Client) probe(ctx context.Context, l lane) (Stamp, error) {
	services, err := c.get(ctx, l, "/v1/catalog/services", url.Values{"node-meta": {absent + ":" + absent}})
	if err != nil {
		return Stamp{}, err
	}
	checks, err := c.get(ctx, l, nodeChecksPath+absent, nil)
	if err != nil {
		return Stamp{}, err
	}
	return Stamp{services.Header.Get(indexHeader), checks.Header.Get(indexHeader)}, nil
}

// ServiceTags returns by name the tags of the instances that pass a filter, and whether Consul says that
// ACLs hid some. Before 1.14, Consul ignores the filter.
func (c *Client) ServiceTags(ctx context.Context, filter string) (tags map[string][]string, hidden bool, err error) {
	answer, err := c.get(ctx, c.nodeReads, "/v1/catalog/services", filterParams(filter))
	if err == nil {
		err = decode(answer, &tags)
	}
	return tags, filtered(answer.Header), err
}

// NodeNames returns the names of all nodes, and whether Consul says that ACLs hid some.
func (c *Client) NodeNames(ctx context.Context) (names []string, hidden bool, _ error) {
	type named struct{ Node string }
	header, err := c.stream(ctx, c.nodeReads, "/v1/catalog/nodes", nil, func(body io.Reader) error {
		return decodeFrom(body, &each[named]{func(n *named) { names = append(names, n.Node) }})
	})
	return names, filtered(header), err
}

// Placed is an instance of a known service on any node.
type Placed struct {
	Node    string
	Address string            `json:"ServiceAddress"`
	Tags    []string          `json:"ServiceTags"`
	Meta    map[string]string `json:"ServiceMeta"`
}

// InstancesOf returns a service's instances, and whether Consul says that ACLs hid
// some. It returns none for a name that a URL's path cannot hold as one segment.
func (c *Client) InstancesOf(ctx context.Context, name string) (instances []Placed, hidden bool, err error) {
	if !Listable(name) {
		return nil, false, nil
	}
	answer, err := c.get(ctx, c.nodeReads, "/v1/catalog/service/"+name, nil)
	if err == nil {
		err = decode(answer, &instances)
	}
	return instances, filtered(answer.Header), err
}

// Listable reports whether InstancesOf can ask for a service.
func Listable(name string) bool { return !strings.Contains(name, "/") && strings.Trim(name, ".") != "" }

// ServersService has an instance on the node of each server.
const ServersService = "consul"

// FiltersSilently reports whether ACLs hide nodes, or ServersService, from the token without Consul saying
// so. Old servers never say so, and no server tells the anonymous token.
func (c *Client) FiltersSilently(ctx context.Context) (bool, error) {
	servers, hidden, err := c.InstancesOf(ctx, ServersService)
	return err == nil && len(servers) == 0 && !hidden, err
}

// SeesAll reports whether ACLs are known to hide no node or service from the token. It is false in doubt.
func (c *Client) SeesAll(ctx context.Context) bool {
	if servers, hidden, _ := c.InstancesOf(ctx, ServersService); len(servers) == 0 || hidden {
		return false
	}
	may, _ := c.MayRead(ctx, "")
	return may
}

// WalkFailingChecks calls check for the critical and warning checks of all nodes. Consul finds them by an
// index, so passing checks add no cost.
func (c *Client) WalkFailingChecks(ctx context.Context, check func(*Check)) error {
	for _, status := range []string{api.HealthCritical, api.HealthWarning} {
		_, err := c.stream(ctx, c.lookups, "/v1/health/state/"+status, nil, func(body io.Reader) error { return decodeFrom(body, &each[Check]{check}) })
		if err != nil {
			return err
		}
	}
	return nil
}

// WalkChecksNotPassing passes on every check whose status is not "passing". Unlike WalkFailingChecks it
// finds statuses that Consul stores without knowing them, for which Consul has to look at all checks.
func (c *Client) WalkChecksNotPassing(ctx context.Context, check func(*CheckKey)) error {
	params := filterParams(`Status != "passing"`)
	_, err := c.stream(ctx, c.nodeReads, "/v1/health/state/any", params, func(body io.Reader) error { return decodeFrom(body, &each[CheckKey]{check}) })
	return err
}

// WalkPassingChecks passes on the passing checks of all nodes.
func (c *Client) WalkPassingChecks(ctx context.Context, check func(*Check)) error {
	_, err := c.stream(ctx, c.nodeReads, "/v1/health/state/passing", nil, func(body io.Reader) error { return decodeFrom(body, &each[Check]{check}) })
	return err
}
