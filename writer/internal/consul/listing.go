package consul

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"
)

// Contents is all that the token can see of one node.
type Contents struct {
	// Node is nil if there is no such node, or the token cannot read it.
	Node     *Node
	Services []Service
	Checks   []Check
	// Filtered is set if ACLs hid something. Older servers never say so.
	Filtered bool
}

// HasAgent reports whether the node belongs to a Consul agent.
func (c *Contents) HasAgent() bool {
	return slices.ContainsFunc(c.Checks, func(check Check) bool { return check.ID == agentCheck })
}

// Listing is a node's contents as Consul sent them. Decoding is most of the cost
// of a read, and a caller that has seen the same Sum before can do without it.
type Listing struct {
	Sum Sum

	node             string
	services, checks jsontext.Value
	filtered         bool
}

// Sum is equal for listings with equal instances and checks. No listing has the zero Sum.
type Sum [2][sha256.Size]byte

// ListNode fetches a node's instances and checks. A filter in Consul's own
// language narrows the instances.
func (c *Client) ListNode(ctx context.Context, name, filter string) (*Listing, error) {
	var (
		listing = Listing{node: name}
		metas   [2]*api.QueryMeta
	)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		metas[0], err = c.query(ctx, c.nodeReads, "/v1/catalog/node-services/"+name, api.QueryOptions{Filter: filter}, &listing.services)
		return err
	})
	group.Go(func() (err error) {
		metas[1], err = c.query(ctx, c.nodeReads, "/v1/health/node/"+name, api.QueryOptions{}, &listing.checks)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("reading node %q: %w", name, needing(writeRight("node", name), err))
	}
	listing.Sum = Sum{sha256.Sum256(listing.services), sha256.Sum256(listing.checks)}
	listing.filtered = metas[0].ResultsFilteredByACLs || metas[1].ResultsFilteredByACLs
	return &listing, nil
}

// Decode returns the listing's contents.
func (l *Listing) Decode() (*Contents, error) {
	var contents Contents
	// Consul's encoder can make two keys equal, by replacing bytes that are not UTF-8.
	lenient := jsontext.AllowDuplicateNames(true)
	if err := errors.Join(json.Unmarshal(l.services, &contents, lenient), json.Unmarshal(l.checks, &contents.Checks, lenient)); err != nil {
		return nil, fmt.Errorf("reading node %q: %w", l.node, err)
	}
	// A name that no node has is tried as the prefix of an ID.
	if contents.Node == nil || !strings.EqualFold(contents.Node.Name, l.node) {
		return &Contents{}, nil
	}
	contents.Filtered = l.filtered
	return &contents, nil
}

// ReadNode is ListNode and Decode.
func (c *Client) ReadNode(ctx context.Context, name, filter string) (*Contents, error) {
	listing, err := c.ListNode(ctx, name, filter)
	if err != nil {
		return nil, err
	}
	return listing.Decode()
}
