package release

import (
	"bytes"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
)

// writeLog is a proxy to Consul that records the requests that write to the
// catalog. The catalog's indexes would not show a write that changes nothing.
type writeLog struct {
	url string

	mu       sync.Mutex
	requests []string
}

func newWriteLog(t *testing.T, consulURL string) *writeLog {
	t.Helper()
	target, err := url.Parse(consulURL)
	check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // Each writer that stops cancels its blocking queries.
	l := &writeLog{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		if writesCatalog(r.URL.Path, body) {
			l.add(r.URL.Path + " " + string(body))
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	l.url = server.URL
	return l
}

func (l *writeLog) add(request string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requests = append(l.requests, request)
}

// take returns the writes since the last call.
func (l *writeLog) take() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	requests := l.requests
	l.requests = nil
	return requests
}

// writesCatalog counts a transaction that it cannot read as a write.
func writesCatalog(path string, body []byte) bool {
	if path != "/v1/txn" {
		return path == "/v1/catalog/register" || path == "/v1/catalog/deregister"
	}
	var operations []map[string]*struct{ Verb string }
	if err := json.Unmarshal(body, &operations); err != nil {
		return true
	}
	for _, operation := range operations {
		for _, kind := range []string{"Node", "Service", "Check"} {
			if operation[kind] != nil && !strings.HasPrefix(operation[kind].Verb, "get") {
				return true
			}
		}
	}
	return false
}

func TestTheWriteLogTellsCatalogWritesFromOtherRequests(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		path, body string
		want       bool
	}{
		{"/v1/txn", `[{"KV": {"Verb": "check-index"}}, {"Service": {"Verb": "cas"}}]`, true},
		{"/v1/txn", `[{"Check": {"Verb": "set"}}]`, true},
		{"/v1/txn", `[{"Node": {"Verb": "delete"}}]`, true},
		{"/v1/txn", `{}`, true},
		{"/v1/catalog/register", `{}`, true},
		{"/v1/catalog/deregister", `{}`, true},
		{"/v1/txn", `[{"KV": {"Verb": "lock"}, "Service": null}, {"Node": {"Verb": "get"}}]`, false},
		{"/v1/catalog/node/a", ``, false},
	} {
		if got := writesCatalog(test.path, []byte(test.body)); got != test.want {
			t.Errorf("%s %s: got %v, want %v", test.path, test.body, got, test.want)
		}
	}
}
