package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"

	"github.com/hashicorp/consul/api"
)

// answer is a response. A string body is sent as it is, any other as JSON.
type answer struct {
	status int // 0 is 200
	index  uint64
	header map[string]string
	body   any
}

func refusal(status int, format string, args ...any) answer {
	return answer{status: status, body: fmt.Sprintf(format, args...)}
}

func (c *Consul) newRoutes() *http.ServeMux {
	routes := http.NewServeMux()
	for pattern, handler := range map[string]func(*http.Request) answer{
		"PUT /v1/txn":                          c.txn,
		"GET /v1/kv/{key...}":                  c.readPairs,
		"GET /v1/catalog/node-services/{node}": c.readNodeServices,
		"GET /v1/health/node/{node}":           c.readNodeChecks,
		"GET /v1/catalog/datacenters":          readDatacenters,
		"GET /v1/status/leader":                readLeader,
		"GET /v1/catalog/nodes":                c.readNodes,
		"GET /v1/catalog/services":             c.readServiceTags,
		"GET /v1/catalog/service/{name}":       c.readInstances,
		"GET /v1/health/service/{name}":        c.readMembers,
		"GET /v1/health/state/{status}":        c.readChecksInState,
		"POST /v1/internal/acl/authorize":      c.authorize,
		"PUT /v1/session/create":               c.createSession,
		"PUT /v1/session/renew/{id}":           c.renewSession,
		"PUT /v1/session/destroy/{id}":         c.destroySession,
		"/":                                    notModelled,
	} {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { c.await(r, handler).write(w) })
	}
	return routes
}

func notModelled(r *http.Request) answer {
	return refusal(http.StatusNotImplemented, "the model cannot answer %s %s", r.Method, r.URL)
}

// RoundTrip serves one request.
func (c *Consul) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		defer r.Body.Close()
	}
	recorder := httptest.NewRecorder()
	if r.Context().Err() == nil {
		c.routes.ServeHTTP(recorder, r.WithContext(r.Context())) // a copy, as routing changes it
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

// await runs a handler: once, or for a blocking query until its index has passed
// the caller's or the wait is over. A restore ends the wait, with the answer from before.
func (c *Consul) await(r *http.Request, handler func(*http.Request) answer) answer {
	known, _ := strconv.ParseUint(r.URL.Query().Get("index"), 10, 64)
	wait, _ := time.ParseDuration(r.URL.Query().Get("wait"))
	timeout := time.NewTimer(cmp.Or(wait, 5*time.Minute))
	defer timeout.Stop()
	for {
		c.mu.Lock()
		result, changed, restored := handler(r), c.changed, c.restored
		c.mu.Unlock()
		if known == 0 || result.index > known {
			return result
		}
		select {
		case <-changed:
		case <-timeout.C:
			return result
		case <-r.Context().Done():
			return result
		}
		select {
		case <-restored:
			return result
		default:
		}
	}
}

func (a answer) write(w http.ResponseWriter) {
	if a.index > 0 {
		w.Header().Set("X-Consul-Index", strconv.FormatUint(a.index, 10))
		w.Header().Set("X-Consul-LastContact", "0")
		w.Header().Set("X-Consul-KnownLeader", "true")
	}
	for name, value := range a.header {
		w.Header().Set(name, value)
	}
	w.WriteHeader(cmp.Or(a.status, http.StatusOK))
	// Neither can fail: the body is plain data, and w is a buffer.
	if text, ok := a.body.(string); ok {
		_, _ = w.Write([]byte(text))
	} else {
		_ = json.NewEncoder(w).Encode(a.body)
	}
}

func (c *Consul) txn(r *http.Request) answer {
	if limit := c.options.MaxBytes; r.ContentLength > int64(limit) {
		return refusal(http.StatusRequestEntityTooLarge, "Request body too large, max size: %d bytes", limit)
	}
	var ops []Op
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&ops); err != nil {
		return refusal(http.StatusBadRequest, "Failed to parse body: %v", err)
	}
	if limit := c.rules.maxOps; len(ops) > limit {
		return refusal(http.StatusRequestEntityTooLarge, "Transaction contains too many operations (%d > %d)", len(ops), limit)
	}
	for _, op := range ops {
		if op.Service != nil && op.Service.Service.Ports != nil {
			if !c.rules.acceptsNamedPorts {
				return refusal(http.StatusBadRequest, `Failed to parse body: json: unknown field "Ports"`)
			}
			op.Service.Service.Ports = nil
		}
		if op.Check != nil && !c.rules.keepsCheckType {
			op.Check.Check.Type = ""
		}
	}
	results, failures := c.transact(Entry{Context: r.Context(), Ops: ops})
	body := struct {
		Results []Result
		Errors  []api.TxnError
	}{results, failures}
	if failures != nil {
		return answer{status: http.StatusConflict, body: body}
	}
	return answer{body: body}
}
