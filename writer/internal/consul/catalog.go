package consul

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/writer/connect"
	"github.com/rollcall/rollcall/writer/internal/contain"
)

// agentCheck is on the node of every Consul agent.
const agentCheck = "serfHealth"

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
}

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
func (c *Client) Probe(ctx context.Context) (Stamp, error) { return c.probe(ctx, c.lookups) }

func (c *Client) probe(ctx context.Context, l lane) (Stamp, error) {
	const absent = "rollcall-probe"
	services, err := c.get(ctx, l, "/v1/catalog/services", url.Values{"node-meta": {absent + ":" + absent}})
	if err != nil {
		return Stamp{}, err
	}
	checks, err := c.get(ctx, l, "/v1/health/node/"+absent, nil)
	if err != nil {
		return Stamp{}, err
	}
	return Stamp{services.Header.Get(indexHeader), checks.Header.Get(indexHeader)}, nil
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

// InstancesOf returns a service's instances, and whether Consul says that ACLs hid
// some. It returns none for a name that a URL's path cannot hold as one segment.
func (c *Client) InstancesOf(ctx context.Context, name string) (instances []Placed, filtered bool, err error) {
	if !Listable(name) {
		return nil, false, nil
	}
	answer, err := c.get(ctx, c.nodeReads, "/v1/catalog/service/"+name, nil)
	if err == nil {
		err = decode(answer, &instances)
	}
	return instances, answer.Header.Get(filteredHeader) == "true", err
}

// Listable reports whether InstancesOf can ask for a service.
func Listable(name string) bool { return !strings.Contains(name, "/") && strings.Trim(name, ".") != "" }

// ServersService has an instance on the node of each server.
const ServersService = "consul"

// FiltersSilently reports whether ACLs hide nodes from the token without Consul
// saying so, as old servers do. The token must be able to read ServersService.
func (c *Client) FiltersSilently(ctx context.Context) (bool, error) {
	servers, filtered, err := c.InstancesOf(ctx, ServersService)
	return err == nil && len(servers) == 0 && !filtered, err
}

// Contents is all that the token can see of one node.
type Contents struct {
	// Node is nil if there is no such node, or the token cannot read it.
	Node     *Node
	Services []Service
	Checks   []Check
	// Filtered is set if ACLs hid something. Older servers never say so.
	Filtered bool
	Sum      Sum `json:"-"`
}

func (c *Contents) HasAgent() bool {
	return slices.ContainsFunc(c.Checks, func(check Check) bool { return check.ID == agentCheck })
}

// Sum is equal for reads with equal instances and checks. No read has the zero Sum.
type Sum [2][sha256.Size]byte

// ReadNode returns a node's contents, or nil if they have the known Sum: decoding is most
// of the cost of a read. A filter in Consul's own language narrows the instances.
func (c *Client) ReadNode(ctx context.Context, name, filter string, known Sum) (*Contents, error) {
	narrowed := url.Values{}
	if filter != "" {
		narrowed.Set("filter", filter)
	}
	var services, checks connect.Answer
	group, ctx := errgroup.WithContext(ctx)
	contain.Go(group, func() (err error) {
		services, err = c.get(ctx, c.nodeReads, "/v1/catalog/node-services/"+name, narrowed)
		return err
	})
	contain.Go(group, func() (err error) {
		checks, err = c.get(ctx, c.nodeReads, "/v1/health/node/"+name, nil)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("reading node %q: %w", name, needing(writeRight("node", name), err))
	}
	contents := Contents{Sum: Sum{sha256.Sum256(services.Body), sha256.Sum256(checks.Body)}}
	if contents.Sum == known {
		return nil, nil
	}
	if err := errors.Join(decode(services, &contents), decode(checks, &contents.Checks)); err != nil {
		return nil, fmt.Errorf("reading node %q: %w", name, err)
	}
	// A name that no node has is tried as the prefix of an ID.
	if contents.Node == nil || !strings.EqualFold(contents.Node.Name, name) {
		return &Contents{Sum: contents.Sum}, nil
	}
	contents.Filtered = services.Header.Get(filteredHeader) == "true" || checks.Header.Get(filteredHeader) == "true"
	return &contents, nil
}
