package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/stack"
)

// expectRun runs a command line in this process, and checks what it prints.
func expectRun(t *testing.T, line string, wantCode int, want string) {
	t.Helper()
	var out strings.Builder
	if code := run(strings.Fields(line), &out, &out); code != wantCode || !strings.Contains(out.String(), want) {
		t.Errorf("rollcall %s: exit code %d, want %d with %q; it printed:\n%s", line, code, wantCode, want, &out)
	}
}

func TestCommandLines(t *testing.T) {
	// Should a check be broken, the command meets no server of this machine.
	for _, variable := range []string{"ROLLCALL_WRITER", "ROLLCALL_LISTEN", "ROLLCALL_CONSUL_ADDRESS"} {
		t.Setenv(variable, stack.Address())
	}
	expectRun(t, "version", 0, " go1.")
	expectRun(t, "completion zsh", 0, "#compdef rollcall")
	expectRun(t, "__complete status --output j", 0, "json")
	for line, want := range map[string]string{
		"stauts":                             "Did you mean this?\n  status",
		"status --nope":                      "See 'rollcall status --help'",
		"status -o yaml":                     "one of table, json",
		"status a/b":                         `cluster ID "a/b"`,
		"status --writer localhost":          "HOST:PORT",
		"status --writer http://localhost:1": "HOST:PORT",
		"status --tls-ca ca.crt":             "needs all of",
		"reap":                               "takes one CLUSTER",
		"certs clutser a":                    "unknown command",
		"writer --audit-interval 0":          "--audit-interval must be above 0",
		"writer --policy-file absent.yaml":   "absent.yaml",
		"writer --consul-address ftp://a":    "must be HOST",
		"writer --listen 7400":               "--listen \"7400\" must be HOST:PORT",
		"writer --advertise-address a/b":     "--advertise-address",
		"writer --reap-hold 1d":              "such as 30s or 72h",
		"status -connect-timeout=1s":         "two dashes: --connect-timeout",
		"status --writer localhost:port":     "HOST:PORT",
		"status a b":                         "takes one CLUSTER, or none",
		"instances shop/web":                 "--service shop/web",
		"purge a --cluster-id b":             "unset the one that is wrong",
		"purge a --cluster-uid=":             "--cluster-uid is empty",
	} {
		expectRun(t, line, exitUsage, want)
	}
	t.Setenv("ROLLCALL_CONNECT_TIMEOUT", "soon")
	expectRun(t, "status", exitUsage, "ROLLCALL_CONNECT_TIMEOUT")
}

func TestCertsNeverOverwritesUnasked(t *testing.T) {
	t.Chdir(t.TempDir())
	read := func(name string) string {
		content, err := os.ReadFile(filepath.Join("certs", name))
		if err != nil {
			t.Fatal(err)
		}
		return string(content)
	}
	expectRun(t, "certs admin ops", exitFailure, "rollcall certs ca")
	expectRun(t, "certs ca", 0, "certs/ca.crt and certs/ca.key")
	expectRun(t, "certs cluster Prod", 0, "certs/cluster-prod.crt")
	caKey, key := read("ca.key"), read("cluster-prod.key")

	expectRun(t, "certs watcher prod", exitFailure, "--overwrite")
	if read("cluster-prod.key") != key {
		t.Error("the key was replaced unasked")
	}
	t.Setenv("ROLLCALL_OVERWRITE", "yes")
	expectRun(t, "certs cluster prod", 0, "Wrote")
	expectRun(t, "certs ca", exitFailure, "never replaced")
	if read("cluster-prod.key") == key || read("ca.key") != caKey {
		t.Error("--overwrite must replace the cluster's key, and not the CA's")
	}
	if info, err := os.Stat("certs/cluster-prod.key"); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the key is %v, %v; want it private", info, err)
	}
	for line, want := range map[string]string{
		"certs admin ../ops":             "letters, digits",
		"certs cluster a--b":             `without "--"`,
		"certs writer":                   "names or IP addresses",
		"certs writer https://w":         "neither a host name",
		"certs viewer a --valid-for -1h": "above 0",
	} {
		expectRun(t, line, exitUsage, want)
	}
}
