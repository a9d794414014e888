package e2e

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"google.golang.org/protobuf/types/known/durationpb"
	rbacv1 "k8s.io/api/rbac/v1"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/stack/consul"
	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

func newGuardedWorld(t *testing.T) *world {
	t.Helper()
	return newWorldWith(t, consul.Options{ACL: true, TLS: true})
}

func shippedPolicy(t *testing.T) string {
	t.Helper()
	rules, err := os.ReadFile("../deploy/consul/writer-policy.hcl")
	check(t, err)
	return string(rules)
}

// exportingPolicy is the shipped one without the right to read other nodes.
func exportingPolicy(t *testing.T) string {
	t.Helper()
	return shippedPolicyWith(t, "node_prefix", "") + `node_prefix "k8s-sync" { policy = "write" }`
}

// shippedPolicyWith has other rules in place of each for a kind of resource.
func shippedPolicyWith(t *testing.T, resource, rules string) string {
	t.Helper()
	rule := regexp.MustCompile(`(?m)^` + resource + ` "[^"]*" \{[^}]*\}`)
	if !rule.MatchString(shippedPolicy(t)) {
		t.Fatalf("the shipped policy has no %s rule", resource)
	}
	return rule.ReplaceAllLiteralString(shippedPolicy(t), rules)
}

func (w *world) token(rules string) string {
	w.t.Helper()
	token, err := w.consul.NewToken(rules)
	check(w.t, err)
	return token
}

// guardedWriter starts a talkative writer that has no rights but those that the
// variables give. The test fails if the secrets show in its log.
func (w *world) guardedWriter(variables []string, secrets ...string) *daemon {
	w.t.Helper()
	env := append([]string{"CONSUL_HTTP_ADDR=" + w.consul.URL, "CONSUL_CACERT=" + w.consul.CAFile}, variables...)
	writer := w.writerWith(env, "--log-level", "trace", "--audit-interval", "300ms")
	w.t.Cleanup(func() { writer.expectNoSecrets(secrets...) })
	return writer
}

func (w *world) writerHolding(rules string) *daemon {
	w.t.Helper()
	token := w.token(rules)
	return w.guardedWriter([]string{"CONSUL_HTTP_TOKEN=" + token}, token)
}

func (d *daemon) expectNoSecrets(secrets ...string) {
	for _, secret := range secrets {
		if d.countLog(secret) > 0 {
			d.t.Errorf("the log holds the secret %s", secret)
		}
	}
}

func (w *world) hasNothingLeft() error {
	return sameSet("nodes and keys", nil, append(w.nodes(), w.keys()...))
}

func TestShippedACLPolicyCoversAClustersWholeLife(t *testing.T) {
	t.Parallel()
	w := newGuardedWorld(t)
	writer := w.writerHolding(shippedPolicy(t))
	rollcall := w.cli(writer.Address)
	shortLived := hello("brief")
	shortLived.Lease = &rollcallv1.LeasePolicy{
		Ttl: durationpb.New(3 * time.Second), OnStale: rollcallv1.StaleAction_STALE_ACTION_CRITICAL, ExpireAfter: durationpb.New(2 * time.Second),
	}
	w.connect(writer.Address, shortLived).snapshot(service("brief", "192.0.2.9")).awaitAck().leave()
	w.await("brief", "192.0.2.9:8080 critical")

	c := w.cluster("a")
	c.deploy("web", "192.0.2.1", "192.0.2.2")
	watcher := c.watcher(writer.Address, "--node-capacity", "1")
	w.await("web", "192.0.2.1:8080 passing", "192.0.2.2:8080 passing")
	c.deploy("web", "192.0.2.1", "192.0.2.3")
	lost := w.await("web", "192.0.2.1:8080 passing", "192.0.2.3:8080 passing")[0]
	check(t, errorOf(w.consul.Client.Catalog().Deregister(&api.CatalogDeregistration{Node: lost.Node.Node}, nil)))
	w.await("web", "192.0.2.1:8080 passing", "192.0.2.3:8080 passing")
	rollcall("resync", "a").exits(t, 0, "2 instances")
	rollcall("instances", "a").exits(t, 0, "192.0.2.3:8080 passing")

	watcher.stop()
	rollcall("purge", "a", "--wait", "30s").exits(t, 0, "2 instances removed")
	eventually(t, w.hasNothingLeft)

	w.connect(writer.Address, hello("back")).snapshot(service("back", "192.0.2.8")).awaitAck().leave()
	rollcall("release", "back", "--wait", "30s").exits(t, 0, "1 instance released")
	writer.stop()
	if sessions, _, err := w.consul.Client.Session().List(nil); err != nil || len(sessions) > 0 || writer.countLog("denied") > 0 {
		t.Errorf("%d sessions are left, and %d requests were denied: %v", len(sessions), writer.countLog("denied"), err)
	}
}

func TestEachMissingConsulRightIsNamed(t *testing.T) {
	t.Parallel()
	w := newGuardedWorld(t)
	for i, test := range []struct{ resource, instead, want string }{
		{"key_prefix", "", `key_prefix "rollcall/"`},
		{"key_prefix", `key_prefix "rollcall/" { policy = "read" }`, `key_prefix "rollcall/"`},
		{"session_prefix", "", `session_prefix ""`},
		{"node_prefix", "", `"k8s-sync-c3"`},
		{"node_prefix", `node_prefix "" { policy = "read" }`, `"k8s-sync-c4"`},
		{"service_prefix", "", `service "web"`},
	} {
		writer := w.writerHolding(shippedPolicyWith(t, test.resource, test.instead))
		conn, greeting := w.dial(writer.Address), hello(fmt.Sprint("c", i))
		greeting.HeartbeatInterval = durationpb.New(100 * time.Millisecond)
		// The watcher must be told, since its operator may have no access to the writer.
		eventually(t, func() error {
			s := w.open(conn, greeting)
			defer s.cancel()
			var told string
			if err := s.receiveUntil(func(r *rollcallv1.SyncResponse) bool {
				if r.GetWelcome() != nil {
					s.snapshot(service("web", "192.0.2.1"))
				}
				told = r.GetRejection().GetMessage() + r.GetHeartbeat().GetTrouble()
				return told != ""
			}); err != nil {
				told = err.Error()
			}
			if !containsAll(told, test.want, "write") {
				return fmt.Errorf("with %q in place of %s, the watcher was told: %s", test.instead, test.resource, told)
			}
			return nil
		})
		writer.Kill()
	}
	w.await("web")
}

// In Consul write includes read, so a proxy stands in for such a token: it sends
// reads with a lesser one, and ACLs filter them into what looks like absence.
func TestATokenThatCannotReadNodesStopsTheCluster(t *testing.T) {
	t.Parallel()
	w := newWorldWith(t, consul.Options{ACL: true})
	blind := w.token(shippedPolicyWith(t, "node_prefix", ""))
	target, err := url.Parse(w.consul.URL)
	check(t, err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		if r.In.Method == http.MethodGet {
			r.Out.Header.Set("X-Consul-Token", blind)
		}
	}})
	t.Cleanup(proxy.Close)
	writer := w.guardedWriter([]string{"CONSUL_HTTP_ADDR=" + proxy.URL, "CONSUL_HTTP_TOKEN=" + w.token(shippedPolicy(t))})

	w.connect(writer.Address, hello("a")).snapshot(service("web", "192.0.2.1"))
	eventually(t, func() error {
		return w.cli(writer.Address)("status", "a").is(3, "acked 0", "the writer cannot commit", `node "k8s-sync-a" exists`, "cannot read it")
	})
	w.await("web")
}

func TestAServiceDeniedByACLDelaysNoOther(t *testing.T) {
	t.Parallel()
	w := newGuardedWorld(t)
	path := filepath.Join(w.dir, "token")
	narrow, full := w.token(shippedPolicy(t)+`service "vault" { policy = "deny" }`), w.token(shippedPolicy(t))
	check(t, os.WriteFile(path, []byte(narrow+"\n"), 0o600))
	writer := w.guardedWriter([]string{"CONSUL_HTTP_TOKEN_FILE=" + path}, narrow, full)
	c := w.cluster("a")
	for _, name := range []string{"api", "vault", "web"} {
		c.deploy(name, "192.0.2.1")
	}
	c.watcher(writer.Address)
	w.await("api", "192.0.2.1:8080 passing")
	w.await("web", "192.0.2.1:8080 passing")
	rollcall := w.cli(writer.Address)
	eventually(t, func() error { return rollcall("status", "a").is(3, w.namespace+"/vault (consul)", `service "vault"`) })
	w.await("vault")
	before := w.catalog()

	// A new token in the file is the cure, with no restart.
	check(t, os.WriteFile(path, []byte(full+"\r\n"), 0o600))
	w.await("vault", "192.0.2.1:8080 passing")
	eventually(t, func() error { return rollcall("status").is(0) })
	w.expectUntouched(before)
}

// kubernetesAuthMethod lets the ServiceAccount "rollcall" log in for the shipped policy.
func kubernetesAuthMethod(w *world, c *cluster) string {
	t, acl := w.t, w.consul.Client.ACL()
	c.account("consul", rbacv1.PolicyRule{APIGroups: []string{"authentication.k8s.io"}, Resources: []string{"tokenreviews"}, Verbs: []string{"create"}},
		kube.Read("", "serviceaccounts"))
	reviewer, err := c.AccountToken(t.Context(), c.namespace, "consul")
	check(t, err)
	ca, err := os.ReadFile(c.CAFile)
	check(t, err)
	_, _, err = acl.AuthMethodCreate(&api.ACLAuthMethod{Name: "kubernetes", Type: "kubernetes", Config: map[string]any{
		"Host": "https://" + c.Address, "CACert": string(ca), "ServiceAccountJWT": reviewer,
	}}, nil)
	check(t, err)
	_, _, err = acl.PolicyCreate(&api.ACLPolicy{Name: "rollcall", Rules: shippedPolicy(t)}, nil)
	check(t, err)
	_, _, err = acl.RoleCreate(&api.ACLRole{Name: "rollcall", Policies: []*api.ACLRolePolicyLink{{Name: "rollcall"}}}, nil)
	check(t, err)
	_, _, err = acl.BindingRuleCreate(&api.ACLBindingRule{
		AuthMethod: "kubernetes", Selector: `serviceaccount.name == "rollcall"`, BindType: api.BindingRuleBindTypeRole, BindName: "rollcall",
	}, nil)
	check(t, err)
	return "kubernetes"
}

func (w *world) loginTokens() (tokens []*api.ACLToken) {
	w.t.Helper()
	entries, _, err := w.consul.Client.ACL().TokenList(consistent())
	check(w.t, err)
	for _, entry := range entries {
		if entry.AuthMethod != "" {
			token, _, err := w.consul.Client.ACL().TokenRead(entry.AccessorID, consistent())
			check(w.t, err)
			tokens = append(tokens, token)
		}
	}
	return tokens
}

func TestLoginThroughKubernetesSurvivesRevocationAndLogsOut(t *testing.T) {
	t.Parallel()
	w := newGuardedWorld(t)
	c, path := w.cluster("a"), filepath.Join(w.dir, "jwt")
	variables := []string{"CONSUL_LOGIN_AUTH_METHOD=" + kubernetesAuthMethod(w, c), "CONSUL_LOGIN_BEARER_TOKEN_FILE=" + path, "CONSUL_LOGIN_META=pod=writer-0"}
	mount := func(account string) string {
		jwt, err := c.AccountToken(t.Context(), c.namespace, account)
		check(t, err)
		check(t, os.WriteFile(path, []byte(jwt), 0o600))
		return jwt
	}
	secrets := []string{mount("unbound")}
	writer := w.guardedWriter(variables)
	writer.awaitLog("cannot log in", "binding rule")
	secrets = append(secrets, mount("rollcall"))

	c.deploy("steady", "192.0.2.1")
	c.watcher(writer.Address)
	w.await("steady", "192.0.2.1:8080 passing")
	before := w.catalog()
	for _, address := range []string{"192.0.2.2", "192.0.2.3"} {
		tokens := w.loginTokens()
		if len(tokens) != 1 || !strings.Contains(tokens[0].Description, "writer-0") {
			t.Fatalf("the writer has these tokens: %+v", tokens)
		}
		secrets = append(secrets, tokens[0].SecretID)
		check(t, errorOf(w.consul.Client.ACL().TokenDelete(tokens[0].AccessorID, nil)))
		c.deploy("web", address)
		w.await("web", address+":8080 passing")
	}

	writer.stop()
	if tokens := w.loginTokens(); len(tokens) > 0 {
		t.Errorf("%d tokens outlive the writer", len(tokens))
	}
	w.expectUntouched(before)
	writer.expectNoSecrets(secrets...)
}
