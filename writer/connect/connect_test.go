package connect_test

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/rollcall/rollcall/internal/testbed/certstest"
	"github.com/rollcall/rollcall/internal/testbed/stack"
	"github.com/rollcall/rollcall/internal/testbed/stack/consul"
	"github.com/rollcall/rollcall/writer/connect"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if want == "" && err != nil || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
		t.Fatalf("got error %v, want %q", err, want)
	}
}

func open(t *testing.T, options connect.Options, addresses ...string) *api.Client {
	t.Helper()
	options.Addresses = addresses
	connection, err := connect.Open(slog.New(slog.DiscardHandler), options)
	expectError(t, err, "")
	t.Cleanup(connection.Close)
	return connection.Client
}

func put(ctx context.Context, client *api.Client) error {
	_, err := client.KV().Put(&api.KVPair{Key: "key", Value: []byte("value")}, new(api.WriteOptions).WithContext(ctx))
	return err
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	expectError(t, os.WriteFile(path, []byte(text), 0o600), "")
	return path
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestRealConsul(t *testing.T) {
	t.Parallel()
	dc := consul.ForTest(t, consul.Options{ACL: true, TLS: true})
	secured := connect.Options{UseTLS: true, TLS: api.TLSConfig{CAFile: dc.CAFile}, Token: dc.Token}
	proxy := func(t *testing.T) *stack.Proxy {
		proxy := must(stack.NewProxy(dc.Address))
		t.Cleanup(proxy.Close)
		return proxy
	}
	// burst holds n requests open at once.
	burst := func(t *testing.T, client *api.Client, n int) {
		expectError(t, put(t.Context(), client), "")
		_, meta, err := client.KV().Get("key", nil)
		expectError(t, err, "")
		var requests sync.WaitGroup
		for range n {
			requests.Go(func() {
				if _, _, err := client.KV().Get("key", &api.QueryOptions{WaitIndex: meta.LastIndex, WaitTime: 200 * time.Millisecond}); err != nil {
					t.Error(err)
				}
			})
		}
		requests.Wait()
	}

	t.Run("connections are bounded and reused", func(t *testing.T) {
		proxy := proxy(t)
		client := open(t, secured, proxy.Address)
		burst(t, client, 80)
		burst(t, client, 80)
		if accepted, _ := proxy.Connections(); accepted != 32 {
			t.Errorf("made %d connections, want 32", accepted)
		}
	})
	t.Run("requests aside have connections of their own, with the same token", func(t *testing.T) {
		proxy := proxy(t)
		options := secured
		options.Addresses = []string{proxy.Address}
		conn := must(connect.Open(slog.New(slog.DiscardHandler), options))
		defer conn.Close()
		for _, send := range []func(context.Context, string, string, url.Values, []byte) (connect.Answer, error){conn.Send, conn.SendAside, conn.Send, conn.SendAside} {
			if _, err := send(t.Context(), http.MethodPut, "/v1/kv/key", nil, nil); err != nil {
				t.Fatal(err)
			}
		}
		if accepted, _ := proxy.Connections(); accepted != 2 {
			t.Errorf("made %d connections, want 2", accepted)
		}
	})
	t.Run("one timeout drops every connection to an address that went dark", func(t *testing.T) {
		proxy := proxy(t)
		client := open(t, secured, proxy.Address)
		burst(t, client, 4)
		proxy.Blackhole()
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		expectError(t, put(ctx, client), "deadline exceeded")
		ctx, cancel = context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		expectError(t, put(ctx, client), "")
	})
	t.Run("a dead address costs no request", func(t *testing.T) {
		expectError(t, put(t.Context(), open(t, secured, stack.Address(), dc.Address)), "")
		pair, _, err := dc.Client.KV().Get("key", nil)
		expectError(t, err, "")
		if string(pair.Value) != "value" {
			t.Errorf("wrote %q", pair.Value)
		}
	})
	t.Run("the CA is reloaded, or given as PEM", func(t *testing.T) {
		options := secured
		options.TLS.CAFile = certstest.New(t).Files.CA
		client := open(t, options, dc.Address)
		expectError(t, put(t.Context(), client), "CONSUL_CACERT")
		certstest.Concatenate(t, options.TLS.CAFile, dc.CAFile)
		expectError(t, put(t.Context(), client), "")

		options.TLS = api.TLSConfig{CAPem: must(os.ReadFile(dc.CAFile)), Address: "server.dc1.consul"}
		expectError(t, put(t.Context(), open(t, options, dc.Address)), "")
	})
	t.Run("the token file is reloaded", func(t *testing.T) {
		options := secured
		options.TokenFile = writeFile(t, filepath.Join(t.TempDir(), "token"), must(dc.NewToken(`key "other" { policy = "read" }`)))
		client := open(t, options, dc.Address)
		expectError(t, put(t.Context(), client), "Permission denied")
		writeFile(t, options.TokenFile, "\ufeff"+dc.Token+"\r\n")
		expectError(t, put(t.Context(), client), "")
		writeFile(t, options.TokenFile, "")
		expectError(t, put(t.Context(), client), "")
	})
}

func TestRequestsCarryOnlyWhatTheOptionsSay(t *testing.T) {
	t.Setenv("CONSUL_NAMESPACE", "default")
	t.Setenv("CONSUL_PARTITION", "default")
	t.Setenv("CONSUL_HTTP_TOKEN_FILE", "absent")
	requests := make(chan *http.Request, 1)
	address := serve(t, func(_ http.ResponseWriter, r *http.Request) { requests <- r })
	expectError(t, put(t.Context(), open(t, connect.Options{Datacenter: "dc2", BasicAuth: "a:b:c"}, address+"/api")), "")
	r := <-requests
	if _, password, _ := r.BasicAuth(); r.RequestURI != "/api/v1/kv/key?dc=dc2" || password != "b:c" ||
		r.Header["X-Consul-Token"] != nil || r.Header["Accept-Encoding"] != nil {
		t.Errorf("sent %s with %v", r.RequestURI, r.Header)
	}

	t.Setenv("CONSUL_NAMESPACE", "team")
	_, err := connect.Open(slog.Default(), connect.Options{})
	expectError(t, err, "CONSUL_NAMESPACE")
}

func TestAWriteThatMayHaveArrivedIsNotRepeated(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]http.HandlerFunc{
		"500": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "No cluster leader", http.StatusInternalServerError)
		},
		"EOF": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		var second atomic.Int32
		client := open(t, connect.Options{}, serve(t, fail), serve(t, func(http.ResponseWriter, *http.Request) { second.Add(1) }))
		expectError(t, put(t.Context(), client), name)
		expectError(t, put(t.Context(), client), "")
		if second.Load() != 1 {
			t.Errorf("after %s, the next address got %d writes, want 1", name, second.Load())
		}
	}
}

func TestClientCertificateIsPresented(t *testing.T) {
	t.Parallel()
	ca := certstest.New(t)
	own, theirs := ca.Caller("admin", "writer"), ca.Writer("127.0.0.1")
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(theirs.Cert, theirs.Key))},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: certstest.BareClient(t, own).RootCAs,
	}
	server.StartTLS()
	defer server.Close()
	options := connect.Options{TLS: api.TLSConfig{CAFile: own.CA, CertFile: own.Cert, KeyFile: own.Key}}
	expectError(t, put(t.Context(), open(t, options, server.URL)), "")
}

// The real server is tested end to end. This one gives the answers of other
// versions and of lagging followers.
func TestLoginIsRepeatedOnlyForARevokedToken(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		status  int
		body    string
		revoked bool
	}{
		{403, "", true},
		{500, "rpc error making call: ACL not found", true},
		{409, `{"Errors":[{"What":"ACL not found"}]}`, true},
		{403, "Permission denied", false},
		{403, "ACL not found", false},
	} {
		var logins atomic.Int32
		address := serve(t, func(w http.ResponseWriter, r *http.Request) {
			switch first := r.Header.Get("X-Consul-Token") == "1"; {
			case r.URL.Path == "/v1/acl/login":
				_, _ = io.WriteString(w, `{"SecretID":"`+string('0'+logins.Add(1))+`"}`)
			case r.URL.Path == "/v1/acl/token/self" && first && test.revoked:
				http.Error(w, "ACL not found", http.StatusForbidden)
			case r.URL.Path == "/v1/kv/key" && first:
				http.Error(w, test.body, test.status)
			default:
				_, _ = io.WriteString(w, "{}")
			}
		})
		bearer := writeFile(t, filepath.Join(t.TempDir(), "jwt"), "jwt")
		client := open(t, connect.Options{Login: connect.Login{AuthMethod: "k8s", BearerTokenFile: bearer}}, address)
		wantError, wantLogins := test.body, int32(1)
		if test.revoked {
			wantError, wantLogins = "", 2
		}
		expectError(t, put(t.Context(), client), wantError)
		if logins.Load() != wantLogins {
			t.Errorf("%+v: logged in %d times", test, logins.Load())
		}
	}
}

func TestFailedLoginHidesTheBearerToken(t *testing.T) {
	t.Parallel()
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, r.URL.RawQuery+" "+string(must(io.ReadAll(r.Body))), http.StatusBadRequest)
	})
	login := connect.Login{
		AuthMethod: "k8s", Datacenter: "primary", Meta: map[string]string{"pod": "a"},
		BearerTokenFile: writeFile(t, filepath.Join(t.TempDir(), "jwt"), "hunter2\n"),
	}
	err := put(t.Context(), open(t, connect.Options{Datacenter: "dc2", Login: login}, address))
	expectError(t, err, `dc=primary {"AuthMethod":"k8s","BearerToken":"[bearer token]","Meta":{"pod":"a"}}`)
}
