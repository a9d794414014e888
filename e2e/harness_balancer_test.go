package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"
)

// balancer is an HTTP/1.1 load balancer in front of API servers that share
// credentials. It hides their faults from a watcher.
type balancer struct {
	kubeconfig string
	target     atomic.Pointer[url.URL]
	// wholeLists counts the lists that had more than metadata.
	wholeLists atomic.Int32

	mu      sync.Mutex
	watches []*balancedWatch
}

func (c *cluster) balancer() *balancer { return c.balancerAs(c.Config) }

// balancerAs passes requests on with these credentials.
func (c *cluster) balancerAs(config *rest.Config) *balancer {
	t := c.world.t
	t.Helper()
	transport, err := rest.TransportFor(config)
	check(t, err)
	b := &balancer{kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	b.switchTo(c)
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { r.SetURL(b.target.Load()) },
		Transport:      transport,
		FlushInterval:  -1,
		ModifyResponse: b.note,
		ErrorHandler:   func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	t.Cleanup(server.Close)
	check(t, os.WriteFile(b.kubeconfig, fmt.Appendf(nil,
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server.URL), 0o600))
	return b
}

func (b *balancer) note(response *http.Response) error {
	request, query := response.Request, response.Request.URL.Query()
	if query.Has("limit") && !containsAll(request.Header.Get("Accept"), "as=PartialObjectMetadataList") {
		b.wholeLists.Add(1)
	}
	if query.Has("watch") {
		w := &balancedWatch{ReadCloser: response.Body, resource: path.Base(request.URL.Path)}
		response.Body = w
		b.mu.Lock()
		defer b.mu.Unlock()
		b.watches = append(b.watches, w)
	}
	return nil
}

// switchTo sends new requests to another API server, and ends the open watches cleanly.
func (b *balancer) switchTo(c *cluster) {
	b.target.Store(&url.URL{Scheme: "https", Host: c.Address})
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, w := range b.watches {
		w.Close()
	}
	b.watches = nil
}

// stall keeps the open watches of a resource open, and passes on no more of them.
func (b *balancer) stall(resource string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, w := range b.watches {
		if w.resource == resource {
			w.stalled.Store(true)
		}
	}
}

// balancedWatch is the body of a watch. However it ends, the watcher sees a clean end.
type balancedWatch struct {
	io.ReadCloser
	resource string
	stalled  atomic.Bool
}

func (w *balancedWatch) Read(buffer []byte) (int, error) {
	for {
		n, err := w.ReadCloser.Read(buffer)
		if err != nil {
			return 0, io.EOF
		}
		if !w.stalled.Load() {
			return n, nil
		}
	}
}
