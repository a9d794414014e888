package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/rollcall/rollcall/internal/reload"
)

const tokenHeader = "X-Consul-Token"

// noToken is a placeholder that the pool removes from requests. Given an empty
// token, the Consul library would take one from the environment.
const noToken = "(none)"

// tokenSource gives the ACL token for each request. Its errors never quote a token.
type tokenSource interface {
	token(ctx context.Context) (string, error)
	// refused is called when Consul has refused a token, which may have been revoked.
	refused(ctx context.Context, token string)
	close(ctx context.Context)
}

func newTokenSource(log *slog.Logger, options Options, pool *pool) (tokenSource, error) {
	switch {
	case options.Login.AuthMethod != "":
		if options.TokenFile != "" || options.Token != "" {
			log.Warn("ignoring the Consul token, since an auth method is set")
		}
		return newLogin(log, options, pool)
	case options.TokenFile != "":
		if options.Token != "" {
			log.Warn("ignoring the Consul token, since a token file is set")
		}
		file, err := loadToken(log, options.TokenFile)
		if err != nil {
			return nil, fmt.Errorf("the Consul token file %s: %w", options.TokenFile, err)
		}
		return externalToken(file.Get), nil
	case options.Token != "":
		token, err := cleanToken(options.Token)
		if err != nil {
			return nil, fmt.Errorf("the Consul token: %w", err)
		}
		return externalToken(func() string { return token }), nil
	}
	log.Info("no Consul token is set; with ACLs, set CONSUL_HTTP_TOKEN, CONSUL_HTTP_TOKEN_FILE or --consul-auth-method")
	return externalToken(func() string { return "" }), nil
}

// externalToken is a token that someone else obtains and revokes.
type externalToken func() string

func (t externalToken) token(context.Context) (string, error) { return t(), nil }
func (externalToken) refused(context.Context, string)         {}
func (externalToken) close(context.Context)                   {}

func loadToken(log *slog.Logger, path string) (*reload.Value[string], error) {
	return reload.Load(log, func(contents [][]byte) (string, error) { return cleanToken(string(contents[0])) }, path)
}

// cleanToken refuses an empty token, which would make the writer anonymous
// while its file is being rewritten.
func cleanToken(text string) (string, error) {
	token := strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	switch {
	case token == "":
		return "", errors.New("it is empty, and must hold one token")
	case strings.ContainsAny(token, `"'`) || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", errors.New("it must hold one token and nothing else: no quotes, comment or second line, and in UTF-8")
	}
	return token, nil
}

// authenticator adds the token to requests. If Consul refuses a request and the token
// has changed since, it retries once. That is safe: a refused request wrote nothing.
type authenticator struct {
	tokens tokenSource
	next   http.RoundTripper
}

func (a authenticator) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	token, err := a.tokens.token(ctx)
	if err != nil {
		return nil, err
	}
	response, err := a.next.RoundTrip(withToken(request, token))
	if err != nil || !refusesToken(response) {
		return response, err
	}
	a.tokens.refused(ctx, token)
	fresh, err := a.tokens.token(ctx)
	again, ok := rewind(request)
	if err == nil && (fresh == token || !ok) {
		return response, nil
	}
	_ = response.Body.Close()
	if err != nil {
		return nil, err
	}
	return a.next.RoundTrip(withToken(again, fresh))
}

func withToken(request *http.Request, token string) *http.Request {
	request = request.Clone(request.Context())
	request.Header.Set(tokenHeader, cmp.Or(token, noToken))
	return request
}

// refusesToken looks into the body too, since a revoked token is a 500 where an
// agent forwards the call. That also frees the connection for the login.
func refusesToken(response *http.Response) bool {
	if response.StatusCode < http.StatusBadRequest {
		return false
	}
	return strings.Contains(peekBody(response), unknownToken) || response.StatusCode == http.StatusForbidden
}
