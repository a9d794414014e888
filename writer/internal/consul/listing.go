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
	services, checks connect.Answer
}

// Sum is equal for listings with equal instances and checks. No listing has the zero Sum.
type Sum [2][sha256.Size]byte

// ListNode fetches a node's instances and checks. A filter in Consul's own
// language narrows the instances.
func (c *Client) ListNode(ctx context.Context, name, filter string) (*Listing, error) {
	listing, narrowed := Listing{node: name}, url.Values{}
	if filter != "" {
		narrowed.Set("filter", filter)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		listing.services, err = c.get(ctx, c.nodeReads, "/v1/catalog/node-services/"+name, narrowed)
		return err
	})
	group.Go(func() (err error) {
		listing.checks, err = c.get(ctx, c.nodeReads, "/v1/health/node/"+name, nil)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("reading node %q: %w", name, needing(writeRight("node", name), err))
	}
	listing.Sum = Sum{sha256.Sum256(listing.services.Body), sha256.Sum256(listing.checks.Body)}
	return &listing, nil
}

// Decode returns the listing's contents.
func (l *Listing) Decode() (*Contents, error) {
	var contents Contents
	if err := errors.Join(decode(l.services, &contents), decode(l.checks, &contents.Checks)); err != nil {
		return nil, fmt.Errorf("reading node %q: %w", l.node, err)
	}
	// A name that no node has is tried as the prefix of an ID.
	if contents.Node == nil || !strings.EqualFold(contents.Node.Name, l.node) {
		return &Contents{}, nil
	}
	const filtered = "X-Consul-Results-Filtered-By-ACLs"
	contents.Filtered = l.services.Header.Get(filtered) == "true" || l.checks.Header.Get(filtered) == "true"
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
