package consul

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/consul/api"
)

const (
	// MaxWait keeps a blocking query shorter than the idle timeouts of proxies.
	MaxWait = 20 * time.Second
	// SessionTTL is the least that Consul allows. A session lasts up to twice that.
	SessionTTL = 10 * time.Second
)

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

// CreateSession opens a Consul session on the agent's node, tied to no check.
func (c *Client) CreateSession(ctx context.Context, name string) (id string, err error) {
	// The client omits a lock delay of zero, which then means 15 s.
	entry := &api.SessionEntry{Name: name, TTL: SessionTTL.String(), LockDelay: time.Millisecond}
	err = c.sessions.do(ctx, func(ctx context.Context) error {
		id, _, err = c.conn.Client.Session().CreateNoChecks(entry, new(api.WriteOptions).WithContext(ctx))
		return err
	})
	return id, needing(sessionRight, err)
}

var sessionRight = writeRight("session_prefix", "")

// RenewSession reports whether the session was still there to renew.
func (c *Client) RenewSession(ctx context.Context, id string) (alive bool, err error) {
	err = c.sessions.do(ctx, func(ctx context.Context) error {
		entry, _, err := c.conn.Client.Session().Renew(id, new(api.WriteOptions).WithContext(ctx))
		alive = entry != nil
		return err
	})
	return alive, needing(sessionRight, err)
}

// DestroySession ends a session, which unlocks its keys.
func (c *Client) DestroySession(ctx context.Context, id string) error {
	return c.sessions.do(ctx, func(ctx context.Context) error {
		_, err := c.conn.Client.Session().Destroy(id, new(api.WriteOptions).WithContext(ctx))
		return err
	})
}
