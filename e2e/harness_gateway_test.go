package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"
)

// gateway is an HTTP proxy that records requests, and can delay or refuse them.
type gateway struct {
	*httptest.Server
	forward *httputil.ReverseProxy
	// unanswered counts the transactions that are held or on their way.
	unanswered atomic.Int32

	mu       sync.Mutex
	requests []request
	hook     func(request) int
}

// request is what a gateway saw. The fields after path describe a Consul transaction.
type request struct {
	path  string
	query url.Values
	// cluster is the one whose record fences it.
	cluster string
	// catalogOps counts its operations on nodes, instances and checks.
	catalogOps int
	body       string
}

func (w *world) gatewayTo(target string, transport http.RoundTripper) *gateway {
	w.t.Helper()
	targetURL, err := url.Parse(target)
	check(w.t, err)
	g := &gateway{forward: &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(targetURL) },
		Transport:     transport,
		FlushInterval: -1,
		ErrorHandler:  func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}}
	g.Server = httptest.NewServer(g)
	w.t.Cleanup(g.Close)
	return g
}

// consulGateway returns a gateway to the world's Consul.
func (w *world) consulGateway() *gateway {
	w.t.Helper()
	return w.gatewayTo(w.consul.URL, &http.Transport{MaxIdleConnsPerHost: 32})
}

// writerVia starts a writer that reaches Consul at a proxy's or gateway's address.
func (w *world) writerVia(address string, flags ...string) *daemon {
	w.t.Helper()
	return w.writerWith([]string{"CONSUL_HTTP_ADDR=" + address}, flags...)
}

// gateway returns a gateway to the API server, and a kubeconfig that uses it.
func (c *cluster) gateway() (g *gateway, kubeconfig string) {
	w := c.world
	w.t.Helper()
	transport, err := rest.TransportFor(c.Config)
	check(w.t, err)
	g, kubeconfig = w.gatewayTo(c.Config.Host, transport), filepath.Join(w.t.TempDir(), "kubeconfig")
	check(w.t, os.WriteFile(kubeconfig, fmt.Appendf(nil,
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", g.URL), 0o600))
	return g, kubeconfig
}

// intercept calls a hook before each request. The hook may block until the test
// ends, and returns the status to answer with, or 0 to forward. Nil forwards all.
func (g *gateway) intercept(hook func(request) int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hook = hook
}

// all returns the requests so far that match.
func (g *gateway) all(matches func(request) bool) (all []request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, r := range g.requests {
		if matches(r) {
			all = append(all, r)
		}
	}
	return all
}

func (g *gateway) count(matches func(request) bool) int { return len(g.all(matches)) }

// refuse answers the requests that match with a status.
func (g *gateway) refuse(status int, matches func(request) bool) {
	g.intercept(func(r request) int {
		if matches(r) {
			return status
		}
		return 0
	})
}

// saw is a condition: at least so many requests have matched.
func (g *gateway) saw(atLeast int, matches func(request) bool) func() error {
	return func() error {
		if got := g.count(matches); got < atLeast {
			return fmt.Errorf("the gateway has seen %d such requests, want %d or more", got, atLeast)
		}
		return nil
	}
}

// answeredAll is a condition: no transaction is held or on its way to Consul.
func (g *gateway) answeredAll() error {
	if count := g.unanswered.Load(); count > 0 {
		return fmt.Errorf("%d transactions have no answer yet", count)
	}
	return nil
}

func anyRequest(request) bool { return true }

func writesCatalog(r request) bool { return r.catalogOps > 0 }

// startsAudit matches the read with which a writer looks for outside edits.
func startsAudit(r request) bool { return r.path == "/v1/catalog/services" }

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	seen := describeRequest(r.URL.Path, body)
	seen.query = r.URL.Query()
	if seen.path == "/v1/txn" {
		g.unanswered.Add(1)
		defer g.unanswered.Add(-1)
	}
	g.mu.Lock()
	g.requests = append(g.requests, seen)
	hook := g.hook
	g.mu.Unlock()

	if hook != nil {
		if status := hook(seen); status != 0 {
			http.Error(w, http.StatusText(status), status)
			return
		}
	}
	if seen.path == "/v1/txn" {
		// A transaction that is on its way arrives even if its sender has given up.
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		r = r.WithContext(ctx)
	}
	g.forward.ServeHTTP(w, r)
}

func describeRequest(path string, body []byte) request {
	r := request{path: path, body: string(body)}
	var ops []struct{ KV *struct{ Key string } }
	if path != "/v1/txn" || json.Unmarshal(body, &ops) != nil {
		return r
	}
	for _, op := range ops {
		if op.KV == nil {
			r.catalogOps++
		} else if id, ok := strings.CutPrefix(op.KV.Key, "rollcall/clusters/"); ok {
			r.cluster = id
		}
	}
	return r
}

// gate holds up a gateway's requests.
type gate struct {
	// held counts the requests that have waited here.
	held atomic.Int32
	// open lets all through, from now on.
	open func()
}

// hold makes the requests that match wait until the gate opens or the test ends.
func (w *world) hold(g *gateway, matches func(request) bool) *gate {
	opened, open := context.WithCancel(w.t.Context())
	gate := &gate{open: open}
	g.intercept(func(r request) int {
		if matches(r) && opened.Err() == nil {
			gate.held.Add(1)
			<-opened.Done()
		}
		return 0
	})
	return gate
}

// reached is a condition: a request has come to the gate.
func (g *gate) reached() error {
	if g.held.Load() == 0 {
		return errors.New("no request has come to the gate")
	}
	return nil
}
