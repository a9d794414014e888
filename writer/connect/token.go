package connect

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"github.com/rollcall/rollcall/internal/reload"
)

const tokenHeader = "X-Consul-Token"

// noToken stands for none until the pool drops it. Given an empty token, the
// Consul library would take one from the environment.
const noToken = "(none)"

// tokenSource gives the ACL token for each request. No error of it holds a token.
type tokenSource interface {
	token(ctx context.Context) (string, error)
	// refused tells that Consul may no longer know a token.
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
		return givenToken(file.Get), nil
	case options.Token != "":
		token, err := cleanToken(options.Token)
		if err != nil {
			return nil, fmt.Errorf("the Consul token: %w", err)
		}
		return givenToken(func() string { return token }), nil
	}
	log.Info("no Consul token is set; with ACLs, set CONSUL_HTTP_TOKEN, CONSUL_HTTP_TOKEN_FILE or --consul-auth-method")
	return givenToken(func() string { return "" }), nil
}

// givenToken is a token that someone else obtains and revokes.
type givenToken func() string

func (t givenToken) token(context.Context) (string, error) { return t(), nil }
func (givenToken) refused(context.Context, string)         {}
func (givenToken) close(context.Context)                   {}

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

// authenticator adds the token to requests. One that Consul refused is sent once
// more if there is another token by then; a refusal means that nothing was written.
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
	again, ok := rewound(request)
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
// agent forwards the call. The body stays readable. A short one is read to its
// end, which frees the connection for the login.
func refusesToken(response *http.Response) bool {
	if response.StatusCode < http.StatusBadRequest {
		return false
	}
	body := bufio.NewReader(response.Body)
	start, _ := body.Peek(body.Size())
	response.Body = struct {
		io.Reader
		io.Closer
	}{body, response.Body}
	return response.StatusCode == http.StatusForbidden || bytes.Contains(start, []byte(unknownToken))
}
