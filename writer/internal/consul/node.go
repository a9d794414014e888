package consul

import (
	"context"
	"fmt"
	"hash/maphash"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/writer/internal/contain"
)

const (
	nodeServicesPath = "/v1/catalog/node-services/"
	nodeChecksPath   = "/v1/health/node/"

	// AgentCheck is on the node of every Consul agent.
	AgentCheck = "serfHealth"
)

var checksSeed = maphash.MakeSeed()

// Version tells cheaply that a node is still as it was read. A zero field tells nothing.
type Version struct {
	// Index moves with the node and its instances, and not with its checks. On old
	// servers it moves with every other node too.
	Index uint64
	// Checks is a hash of the node's checks, for which Consul has no index.
	Checks uint64
}

// Head is what a read says of a node, apart from what is on it.
type Head struct {
	// Node is nil if there is no such node, or the token cannot read it.
	Node *Node
	// Filtered is set if ACLs hid something. Older servers never say so.
	Filtered bool
	Version  Version
}

// WalkNode passes on a node's instances and checks as they arrive, so that no answer is
// ever whole in memory. The two functions run at the same time. What they were given is void
// unless a Node is returned. A filter in Consul's own language narrows the instances.
func (c *Client) WalkNode(ctx context.Context, name, filter string, instance func(*Service), check func(*Check)) (Head, error) {
	var (
		head   Head
		checks http.Header
		sum    uint64
	)
	group, ctx := errgroup.WithContext(ctx)
	contain.Go(group, func() (err error) {
		head, err = c.walkInstances(ctx, c.nodeReads, name, filter, instance)
		return err
	})
	contain.Go(group, func() (err error) {
		checks, sum, err = c.hashChecks(ctx, name, func(body io.Reader) error { return decodeFrom(body, &each[Check]{check}) })
		return err
	})
	if err := group.Wait(); err != nil || head.Node == nil {
		return Head{}, readError(name, err)
	}
	head.Filtered, head.Version.Checks = head.Filtered || filtered(checks), sum
	return head, nil
}

// WalkInstances is WalkNode without the checks.
func (c *Client) WalkInstances(ctx context.Context, name, filter string, instance func(*Service)) (Head, error) {
	head, err := c.walkInstances(ctx, c.nodeReads, name, filter, instance)
	return head, readError(name, err)
}

func (c *Client) walkInstances(ctx context.Context, l lane, name, filter string, instance func(*Service)) (Head, error) {
	answer := struct {
		Node     *Node
		Services each[Service]
	}{Services: each[Service]{instance}}
	header, err := c.stream(ctx, l, nodeServicesPath+name, filterParams(filter), func(body io.Reader) error { return decodeFrom(body, &answer) })
	// A name that no node has is tried as the prefix of an ID.
	if err != nil || answer.Node == nil || !strings.EqualFold(answer.Node.Name, name) {
		return Head{}, err
	}
	index, _ := strconv.ParseUint(header.Get(indexHeader), 10, 64) // 0 tells nothing
	return Head{Node: answer.Node, Filtered: filtered(header), Version: Version{Index: index}}, nil
}

func (c *Client) hashChecks(ctx context.Context, name string, read func(io.Reader) error) (http.Header, uint64, error) {
	var hash maphash.Hash
	hash.SetSeed(checksSeed)
	header, err := c.stream(ctx, c.nodeReads, nodeChecksPath+name, nil, func(body io.Reader) error { return read(io.TeeReader(body, &hash)) })
	return header, hash.Sum64(), err
}

// NodeIndex returns a node's Version.Index, or 0 if there is no such node. It asks
// for none of the instances.
func (c *Client) NodeIndex(ctx context.Context, name string) (uint64, error) {
	head, err := c.walkInstances(ctx, c.lookups, name, `ID == ""`, func(*Service) {})
	return head.Version.Index, readError(name, err)
}

// ChecksHash returns a node's Version.Checks.
func (c *Client) ChecksHash(ctx context.Context, name string) (uint64, error) {
	_, sum, err := c.hashChecks(ctx, name, func(body io.Reader) error {
		_, err := io.Copy(io.Discard, body)
		return err
	})
	return sum, readError(name, err)
}

// Contents is all that the token can see of one node.
type Contents struct {
	Head
	Services []Service
	Checks   []Check
}

// ReadNode is WalkNode for a caller that needs every field.
func (c *Client) ReadNode(ctx context.Context, name, filter string) (*Contents, error) {
	var all Contents
	head, err := c.WalkNode(ctx, name, filter,
		func(instance *Service) { all.Services = append(all.Services, *instance) },
		func(check *Check) { all.Checks = append(all.Checks, *check) })
	if head.Node == nil {
		return &Contents{}, err
	}
	all.Head = head
	return &all, nil
}

// ReadSome returns the instances of a node that pass a filter, and their checks. It may return further
// instances and checks. It asks for no checks if no instance passes.
func (c *Client) ReadSome(ctx context.Context, name, filter string) (*Contents, error) {
	var (
		some Contents
		ids  []string
		err  error
	)
	some.Head, err = c.walkInstances(ctx, c.nodeReads, name, unlessLong(filter), func(instance *Service) {
		some.Services, ids = append(some.Services, *instance), append(ids, instance.ID)
	})
	if some.Node == nil || len(ids) == 0 {
		return &Contents{}, readError(name, err)
	}
	err = c.query(ctx, c.nodeReads, nodeChecksPath+name, filterParams(unlessLong(FieldIsAny("ServiceID", ids...))), &some.Checks)
	return &some, readError(name, err)
}

func (c *Client) HasAgent(ctx context.Context, name string) (bool, error) {
	var checks []Check
	err := c.query(ctx, c.lookups, nodeChecksPath+name, url.Values{"filter": {`CheckID == "` + AgentCheck + `"`}}, &checks)
	return slices.ContainsFunc(checks, func(check Check) bool { return check.ID == AgentCheck }), readError(name, err)
}

// FindNode returns the node with a name or an ID, or nil.
func (c *Client) FindNode(ctx context.Context, nameOrID string) (*Node, error) {
	var contents struct{ Node *Node }
	if err := c.query(ctx, c.lookups, nodeServicesPath+nameOrID, nil, &contents); err != nil {
		return nil, fmt.Errorf("looking up node %q: %w", nameOrID, err)
	}
	return contents.Node, nil
}

func readError(node string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("reading node %q: %w", node, needing(writeRight("node", node), err))
}
