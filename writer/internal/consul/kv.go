package consul

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/consul/api"
)

// MaxWait keeps a blocking query shorter than the idle timeouts of proxies.
const MaxWait = 20 * time.Second

// Get returns a key, or nil if it is absent.
func (c *Client) Get(ctx context.Context, key string) (pair *api.KVPair, err error) {
	err = c.lookups.do(ctx, func(ctx context.Context) error {
		pair, _, err = c.conn.Client.KV().Get(key, (&api.QueryOptions{RequireConsistent: true}).WithContext(ctx))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading key %q: %w", key, needing(keyRight(key), err))
	}
	return pair, nil
}

// List returns the keys under a prefix, in order, and the index to wait for next.
// Unless wait is 0, it first waits that long for a change since index.
func (c *Client) List(ctx context.Context, prefix string, index uint64, wait time.Duration) (pairs api.KVPairs, next uint64, err error) {
	l := c.watches
	if wait == 0 {
		l = c.lookups
	}
	options := api.QueryOptions{WaitIndex: index, WaitTime: min(wait, MaxWait), RequireConsistent: true}
	var meta *api.QueryMeta
	err = l.do(ctx, func(ctx context.Context) error {
		pairs, meta, err = c.conn.Client.KV().List(prefix, options.WithContext(ctx))
		return err
	})
	if err != nil {
		return nil, 0, fmt.Errorf("listing %q: %w", prefix, needing(keyRight(prefix), err))
	}
	return pairs, meta.LastIndex, nil
}
