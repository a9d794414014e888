package consul

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// agentCheck is on the node of every Consul agent.
const agentCheck = "serfHealth"

// Node is a catalog node.
type Node struct {
	ID          string            `json:",omitempty"`
	Name        string            `json:"Node"`
	Address     string            `json:",omitempty"`
	Meta        map[string]string `json:",omitempty"`
	ModifyIndex uint64            `json:",omitempty"`
}

// Service is a service instance.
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

// Weights are an instance's DNS weights.
type Weights struct{ Passing, Warning int }

// DefaultPort returns Port or, for an instance with named ports, the default one.
func (s *Service) DefaultPort() int {
	if i := slices.IndexFunc(s.Ports, func(p NamedPort) bool { return p.Default }); i >= 0 && s.Port == 0 {
		return s.Ports[i].Port
	}
	return s.Port
}

// Check is a health check.
type Check struct {
	Node        string
	ID          string `json:"CheckID"`
	Name        string `json:",omitempty"`
	Status      string `json:",omitempty"`
	Notes       string `json:",omitempty"`
	Output      string `json:",omitempty"`
	ServiceID   string `json:",omitempty"`
	ServiceName string `json:",omitempty"`
}

// HasAgent reports whether a node belongs to a Consul agent.
func (c *Client) HasAgent(ctx context.Context, node string) (bool, error) {
	var contents Contents
	params := url.Values{"filter": {`CheckID == "` + agentCheck + `"`}}
	if err := c.query(ctx, c.lookups, "/v1/health/node/"+node, params, &contents.Checks); err != nil {
		return false, fmt.Errorf("reading node %q: %w", node, needing(writeRight("node", node), err))
	}
	return contents.HasAgent(), nil
}

// FindNode returns the node with a name or an ID, or nil.
func (c *Client) FindNode(ctx context.Context, nameOrID string) (*Node, error) {
	var contents struct{ Node *Node }
	if err := c.query(ctx, c.lookups, "/v1/catalog/node-services/"+nameOrID, nil, &contents); err != nil {
		return nil, fmt.Errorf("looking up node %q: %w", nameOrID, err)
	}
	return contents.Node, nil
}

// Stamp differs whenever any node, instance or check has changed.
type Stamp struct{ services, checks string }

// Probe returns the catalog's stamp. It asks two questions whose answers are
// empty, and whose indexes cover whole tables.
func (c *Client) Probe(ctx context.Context) (Stamp, error) {
	const absent, index = "rollcall-probe", "X-Consul-Index"
	services, err := c.get(ctx, c.lookups, "/v1/catalog/services", url.Values{"node-meta": {absent + ":" + absent}})
	if err != nil {
		return Stamp{}, err
	}
	checks, err := c.get(ctx, c.lookups, "/v1/health/node/"+absent, nil)
	if err != nil {
		return Stamp{}, err
	}
	return Stamp{services.Header.Get(index), checks.Header.Get(index)}, nil
}

// ServiceTags returns every service's name with the tags of all its instances.
func (c *Client) ServiceTags(ctx context.Context) (tags map[string][]string, err error) {
	err = c.query(ctx, c.nodeReads, "/v1/catalog/services", nil, &tags)
	return tags, err
}

// Placed is an instance of a known service on any node.
type Placed struct {
	Node string
	Tags []string          `json:"ServiceTags"`
	Meta map[string]string `json:"ServiceMeta"`
}

// InstancesOf returns a service's instances. It returns none for a name that a
// URL's path cannot hold as one segment.
func (c *Client) InstancesOf(ctx context.Context, name string) (instances []Placed, err error) {
	if strings.Contains(name, "/") || strings.Trim(name, ".") == "" {
		return nil, nil
	}
	err = c.query(ctx, c.nodeReads, "/v1/catalog/service/"+name, nil, &instances)
	return instances, err
}
