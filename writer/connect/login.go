package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/reload"
)

// DefaultBearerTokenFile is where Kubernetes mounts a pod's ServiceAccount token.
const DefaultBearerTokenFile = "/var/run/secrets/kubernetes.io/serviceaccount/token"

// Login says how to get a token from one of Consul's auth methods.
type Login struct {
	AuthMethod string
	// BearerTokenFile is read for each login. Empty means DefaultBearerTokenFile.
	BearerTokenFile string
	// Datacenter has the auth method. Empty means Options.Datacenter.
	Datacenter string
	// Meta goes into the token's description.
	Meta map[string]string
}

const (
	// unknownToken is Consul's text for a token that was revoked or has expired.
	unknownToken = "ACL not found"
	// loginPause is the least time between failed logins, and between checks of a
	// token, however many requests are failing.
	loginPause = time.Second
)

// login gets a token from an auth method, at first use and again after revocation.
type login struct {
	options Login
	bearer  *reload.Value[string]
	acl     *api.ACL
	timeout time.Duration
	log     *slog.Logger

	lock      *semaphore.Weighted // guards the rest; unlike a mutex, waiting for it can be cancelled
	secret    string
	checkedAt time.Time
	failure   error
	failedAt  time.Time
}

func newLogin(log *slog.Logger, options Options, pool *pool) (*login, error) {
	path := cmp.Or(options.Login.BearerTokenFile, DefaultBearerTokenFile)
	bearer, err := loadToken(log, path)
	if err != nil {
		return nil, fmt.Errorf("the bearer token file %s, for auth method %q: %w", path, options.Login.AuthMethod, err)
	}
	connection, err := newConnection(pool.addresses[0], cmp.Or(options.Login.Datacenter, options.Datacenter), pool)
	if err != nil {
		return nil, err
	}
	return &login{
		options: options.Login, bearer: bearer, acl: connection.Client.ACL(), timeout: options.Timeout, log: log,
		lock: semaphore.NewWeighted(1),
	}, nil
}

// withLock runs step under the lock. The caller cannot cancel step's context,
// because a login that is abandoned midway leaves a token that nobody logs out.
func (l *login) withLock(ctx context.Context, step func(context.Context)) error {
	if err := l.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.lock.Release(1)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.timeout)
	defer cancel()
	step(ctx)
	return nil
}

func (l *login) token(ctx context.Context) (secret string, failure error) {
	err := l.withLock(ctx, func(ctx context.Context) {
		if l.secret == "" && time.Since(l.failedAt) >= loginPause {
			l.secret, l.failure = l.logIn(ctx)
			if l.failure != nil {
				l.failedAt = time.Now()
			}
		}
		secret, failure = l.secret, l.failure
	})
	return secret, cmp.Or(err, failure)
}

func (l *login) logIn(ctx context.Context) (string, error) {
	bearer := l.bearer.Get()
	params := &api.ACLLoginParams{AuthMethod: l.options.AuthMethod, BearerToken: bearer, Meta: l.options.Meta}
	token, _, err := l.acl.Login(params, new(api.WriteOptions).WithContext(ctx))
	if RateLimited(err) {
		return "", errLoginLimited
	}
	if refusal, ok := errors.AsType[api.StatusError](err); ok {
		// Not wrapped: the writer would take the status for that of its own request,
		// and the text may quote the bearer token.
		return "", fmt.Errorf("cannot log in through auth method %q, which must exist and have a binding rule for this ServiceAccount: Consul answered %d (%s)",
			l.options.AuthMethod, refusal.Code, strings.ReplaceAll(refusal.Body, bearer, "[bearer token]"))
	}
	if err != nil {
		return "", fmt.Errorf("cannot log in through auth method %q: %w", l.options.AuthMethod, err)
	}
	l.log.Info("logged in to Consul", "auth_method", l.options.AuthMethod, "accessor_id", token.AccessorID)
	return token.SecretID, nil
}

// refused drops a token only if Consul's leader does not know it. A 403 may also
// mean a missing permission, or a follower that has not yet replicated the login.
func (l *login) refused(ctx context.Context, secret string) {
	_ = l.withLock(ctx, func(ctx context.Context) { // A caller that gave up needs no token.
		if secret != l.secret || time.Since(l.checkedAt) < loginPause {
			return
		}
		_, _, err := l.acl.TokenReadSelf((&api.QueryOptions{Token: secret, RequireConsistent: true}).WithContext(ctx))
		l.checkedAt = time.Now()
		if err != nil && strings.Contains(err.Error(), unknownToken) {
			l.log.Warn("the Consul token was revoked or has expired; logging in again")
			l.secret = ""
		}
	})
}

func (l *login) close(ctx context.Context) {
	_ = l.withLock(ctx, func(ctx context.Context) { // Every step has a timeout, so the lock is freed.
		if l.secret == "" {
			return
		}
		_, err := l.acl.Logout((&api.WriteOptions{Token: l.secret}).WithContext(ctx))
		l.secret = ""
		if err != nil && !strings.Contains(err.Error(), unknownToken) {
			l.log.Warn("cannot log out of Consul; the token stays until it expires or is deleted", "error", err)
		}
	})
}
