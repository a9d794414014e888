package connect

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/hashicorp/consul/api"
)

// Connection is a client of one Consul datacenter. Open and Through make one.
type Connection struct {
	Client *api.Client

	http *http.Client
	// nominal is the address in error messages. The transport decides where a request goes.
	nominal    address
	datacenter string
	close      func()
}

func newConnection(nominal address, datacenter string, transport http.RoundTripper) (*Connection, error) {
	datacenter = strings.TrimSpace(datacenter)
	httpClient := &http.Client{
		Transport: transport,
		// Following a redirect would turn a write into a read that succeeds.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	client, err := api.NewClient(&api.Config{
		Address: nominal.host, Scheme: nominal.scheme, Token: noToken, Datacenter: datacenter, HttpClient: httpClient,
	})
	if err != nil {
		return nil, err
	}
	return &Connection{Client: client, http: httpClient, nominal: nominal, datacenter: datacenter, close: func() {}}, nil
}

// Close logs out if there was a login, and drops the idle connections. It takes
// at most Options.Timeout, and logs what fails.
func (c *Connection) Close() { c.close() }

// Answer is a response with status 200.
type Answer struct {
	Header http.Header
	Body   []byte
}

// Send returns an answer undecoded, since Client is slow to decode large ones.
// A status other than 200 is an api.StatusError, as it is from Client.
func (c *Connection) Send(ctx context.Context, method, path string, query url.Values, body []byte) (Answer, error) {
	params := url.Values{}
	maps.Copy(params, query)
	if c.datacenter != "" {
		params.Set("dc", c.datacenter)
	}
	target := url.URL{Scheme: c.nominal.scheme, Host: c.nominal.host, Path: path, RawQuery: params.Encode()}
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return Answer{}, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = api.StatusError{Code: response.StatusCode, Body: strings.TrimSpace(string(answer))}
	}
	return Answer{Header: response.Header, Body: answer}, err
}
