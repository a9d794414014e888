package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/consul/api"
	"github.com/spf13/cobra"

	"github.com/rollcall/rollcall/internal/settings"
	"github.com/rollcall/rollcall/writer/connect"
)

func parseSyncCatalog(t *testing.T, args ...string) *syncCatalogFlags {
	t.Helper()
	cmd := &cobra.Command{}
	f := addSyncCatalogFlags(cmd)
	if err := cmd.ParseFlags(withDoubleDashes(newRootCommand(), append([]string{syncCatalog}, args...))[1:]); err != nil {
		t.Fatal(err)
	}
	if err := settings.FromEnvironment(cmd.Flags()); err != nil {
		t.Fatal(err)
	}
	return f
}

func TestSyncCatalogReadsConsulSettingsAsFlagsAndAsVariables(t *testing.T) {
	want := connect.Options{
		Addresses: []string{"consul.example.com"}, Port: 8501, Datacenter: "eu", Timeout: 7 * time.Second, UseTLS: true,
		TLS:   api.TLSConfig{CAFile: "ca.crt", CAPem: []byte("pem"), Address: "server.eu.consul"},
		Token: "-secret", TokenFile: "token",
		Login: connect.Login{AuthMethod: "k8s", BearerTokenFile: "bearer", Datacenter: "us", Meta: map[string]string{"a": "b", "c": "d"}},
	}
	spelled := [][3]string{
		{"addresses", "ADDRESSES", "consul.example.com"}, {"http-port", "HTTP_PORT", "8501"}, {"grpc-port", "GRPC_PORT", "8502"},
		{"datacenter", "DATACENTER", "eu"}, {"api-timeout", "API_TIMEOUT", "7s"}, {"use-tls", "USE_TLS", "true"},
		{"ca-cert-file", "CACERT_FILE", "ca.crt"}, {"ca-cert-pem", "CACERT_PEM", "pem"}, {"tls-server-name", "TLS_SERVER_NAME", "server.eu.consul"},
		{"token", "ACL_TOKEN", "-secret"}, {"token-file", "ACL_TOKEN_FILE", "token"}, {"auth-method-name", "LOGIN_AUTH_METHOD", "k8s"},
		{"consul-login-bearer-token-file", "LOGIN_BEARER_TOKEN_FILE", "bearer"}, {"consul-login-datacenter", "LOGIN_DATACENTER", "us"},
		{"consul-login-meta", "LOGIN_META", "a=b,c=d"}, {"skip-server-watch", "SKIP_SERVER_WATCH", "true"},
	}
	var args []string
	for _, s := range spelled {
		args = append(args, "-"+s[0])
		if s[2] != "true" {
			args = append(args, s[2])
		}
	}
	if diff := cmp.Diff(want, parseSyncCatalog(t, args...).consulOptions()); diff != "" {
		t.Errorf("from flags (-want +got):\n%s", diff)
	}
	for _, s := range spelled {
		t.Setenv("CONSUL_"+s[1], s[2])
	}
	if diff := cmp.Diff(want, parseSyncCatalog(t).consulOptions()); diff != "" {
		t.Errorf("from variables (-want +got):\n%s", diff)
	}
	if got := parseSyncCatalog(t, "-addresses=flag").consulOptions().Addresses; !slices.Equal(got, []string{"flag"}) {
		t.Errorf("the flag does not win over its variable: %q", got)
	}
}

func TestSyncCatalogTakesTheFlagsOfOlderCharts(t *testing.T) {
	f := parseSyncCatalog(t, "-http-addr=https://consul.example.com:8501", "-consul-api-timeout=7s", "-ca-file", "ca.crt", "-ca-path=authorities",
		"-client-cert=client.crt", "-client-key=client.key", "-tls-server-name=client.eu.consul", "-token-file=token", "-stale", "-partition=default")
	want := connect.Options{
		Addresses: []string{"https://consul.example.com:8501"}, Timeout: 7 * time.Second, TokenFile: "token",
		TLS:   api.TLSConfig{CAFile: "ca.crt", CAPath: "authorities", CertFile: "client.crt", KeyFile: "client.key", Address: "client.eu.consul"},
		Login: connect.Login{BearerTokenFile: connect.DefaultBearerTokenFile},
	}
	if diff := cmp.Diff(want, f.consulOptions()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if err := f.check(); err != nil {
		t.Error(err)
	}
}

func TestSyncCatalogRefusesByName(t *testing.T) {
	for _, arg := range []string{
		"-to-consul=false", "-addresses=exec=discover -q addrs", "-metrics-path=metrics", "-" + purgeFlag + "=a/b",
		"-partition=eu", "-namespace=shop", "-enable-namespaces=true", "-consul-destination-namespace=shop", "-enable-k8s-namespace-mirroring",
		"-k8s-namespace-mirroring-prefix=k8s-", "-consul-cross-namespace-acl-policy=p", "-consul-login-partition=eu", "-consul-login-namespace=shop",
	} {
		name, _, _ := strings.Cut(arg, "=")
		if err := parseSyncCatalog(t, arg).check(); err == nil || !strings.HasPrefix(err.Error(), name) {
			t.Errorf("%s gives %v", arg, err)
		}
	}
	harmless := parseSyncCatalog(t, "-to-k8s=false", "-to-consul", "-enable-namespaces=false", "-consul-destination-namespace=default",
		"-k8s-write-namespace=consul", "-k8s-service-prefix=", "--log-level", "TRACE")
	if err := harmless.check(); err != nil {
		t.Error(err)
	}
	t.Setenv("CONSUL_LOGIN_PARTITION", "eu")
	if err := parseSyncCatalog(t).check(); err == nil || !strings.Contains(err.Error(), "CONSUL_LOGIN_PARTITION") {
		t.Errorf("the variable gives %v", err)
	}
}

func TestSyncCatalogImportsOnlyWhenTold(t *testing.T) {
	for line, want := range map[string]bool{
		"": false, "-to-k8s=false -k8s-write-namespace=consul": false,
		"-to-k8s": true, "-import": true, "-to-consul=false -to-k8s=true": true, "-to-consul=false -import": true,
	} {
		f := parseSyncCatalog(t, strings.Fields(line)...)
		if err := f.check(); err != nil || f.imports() != want {
			t.Errorf("%q: imports is %v, want %v; error %v", line, f.imports(), want, err)
		}
	}
}

func TestThePurgeFlagTakesANodeOrNone(t *testing.T) {
	for line, want := range map[string]string{
		"": "", "PURGE=false": "", "PURGE": "k8s-sync", "PURGE -consul-node-name eu": "eu", "PURGE eu -log-json": "eu", "-PURGE=eu": "eu",
	} {
		if got := parseSyncCatalog(t, strings.Fields(strings.Replace(line, "PURGE", "-"+purgeFlag, 1))...).nodeToPurge(); got != want {
			t.Errorf("%q purges %q, want %q", line, got, want)
		}
	}
}

func TestABooleansValueAfterASpaceIsExplained(t *testing.T) {
	for _, command := range []string{syncCatalog, "watcher", "plan"} {
		root := newRootCommand()
		root.SetArgs([]string{command, "--kubeconfig", t.TempDir(), "--k8s-default-sync", "False"})
		if err := root.Execute(); err == nil || !strings.Contains(err.Error(), "equals sign") {
			t.Errorf("%s gives %v", command, err)
		}
	}
}
