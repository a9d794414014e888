package consul

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/rollcall/rollcall/writer/connect"
)

// SessionTTL is the least that Consul allows. A session lasts up to twice that.
const SessionTTL = 10 * time.Second

var sessionRight = writeRight("session_prefix", "")

// CreateSession opens a Consul session on the agent's node, tied to no check.
// It waits for a rate limit only as long as it would for an answer.
func (c *Client) CreateSession(ctx context.Context, name string) (id string, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.sessions.timeout)
	defer cancel()
	// The client omits a lock delay of zero, which then means 15 s.
	entry := &api.SessionEntry{Name: name, TTL: SessionTTL.String(), LockDelay: time.Millisecond}
	err = c.sessions.do(ctx, func(ctx context.Context) error {
		id, _, err = c.conn.Client.Session().CreateNoChecks(entry, new(api.WriteOptions).WithContext(ctx))
		return err
	})
	return id, needing(sessionRight, err)
}

// RenewSession reports whether the session was still there to renew. It does not
// wait for a rate limit.
func (c *Client) RenewSession(ctx context.Context, id string) (alive bool, err error) {
	// The API client's Renew drops the body, which tells a rate limit from other faults.
	err = c.sessions.once(ctx, func(ctx context.Context) error {
		_, err := c.conn.Send(ctx, http.MethodPut, "/v1/session/renew/"+id, nil, nil)
		return err
	})
	if statusOf(err) == http.StatusNotFound {
		return false, nil
	}
	return err == nil, needing(sessionRight, err)
}

// DestroySession ends a session, which unlocks its keys.
func (c *Client) DestroySession(ctx context.Context, id string) error {
	return c.sessions.do(ctx, func(ctx context.Context) error {
		_, err := c.conn.Client.Session().Destroy(id, new(api.WriteOptions).WithContext(ctx))
		return err
	})
}

// Answers reports whether Consul's leader answers a read, or a rate limit does.
// It may be called while a request for the session is open.
func (c *Client) Answers(ctx context.Context) bool {
	err := c.sessions.once(ctx, func(ctx context.Context) error {
		_, err := c.conn.Send(ctx, http.MethodGet, "/v1/kv/rollcall/absent", url.Values{"consistent": {""}}, nil)
		return err
	})
	return err == nil || statusOf(err) == http.StatusNotFound || connect.RateLimited(err)
}

// LastLimited returns when a request last met a rate limit, or the zero time.
func (c *Client) LastLimited() time.Time { return *c.lastLimited.Load() }

// PauseWrites holds back transactions for d from now, in place of any earlier
// pause. A renewal counts against the same rate limit as they do.
func (c *Client) PauseWrites(d time.Duration) { c.pausedUntil.Store(new(time.Now().Add(d))) }

func (c *Client) writePause() time.Duration { return time.Until(*c.pausedUntil.Load()) }
