package connect_test

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/rollcall/rollcall/writer/connect"
)

func send(t *testing.T, handler http.HandlerFunc) (connect.Answer, error) {
	options := connect.Options{Addresses: []string{serve(t, handler) + "/api"}, Datacenter: "dc2", Token: "secret"}
	connection := must(connect.Open(slog.New(slog.DiscardHandler), options))
	defer connection.Close()
	return connection.Send(t.Context(), http.MethodPut, "/v1/a b?#%", url.Values{"filter": {"x&y"}}, []byte("[]"))
}

func TestSendKeepsTextAsText(t *testing.T) {
	answer, err := send(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s %s %s", r.RequestURI, r.Header.Get("X-Consul-Token"), must(io.ReadAll(r.Body)))
	})
	expectError(t, err, "")
	if want := "/api/v1/a%20b%3F%23%25?dc=dc2&filter=x%26y secret []"; string(answer.Body) != want {
		t.Errorf("sent %s, want %s", answer.Body, want)
	}
}

func TestSendFailsUnlessTheAnswerIsWholeAndOK(t *testing.T) {
	_, err := send(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "stale", http.StatusConflict) })
	if want := (api.StatusError{Code: http.StatusConflict, Body: "stale"}); !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}

	for status, want := range map[int]error{
		http.StatusOK:              io.ErrUnexpectedEOF,
		http.StatusTooManyRequests: api.StatusError{Code: http.StatusTooManyRequests, Body: "cut"},
	} {
		_, err := send(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100")
			w.WriteHeader(status)
			fmt.Fprintln(w, "cut")
		})
		if !errors.Is(err, want) {
			t.Errorf("status %d gave %v, want %v", status, err, want)
		}
	}
}
