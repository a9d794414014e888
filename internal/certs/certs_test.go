package certs_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/certs"
	"github.com/rollcall/rollcall/internal/testbed/bubble"
	"github.com/rollcall/rollcall/internal/trust"
)

var europe = trust.Caller{Role: trust.Cluster, Name: "eu"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expectError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

// newStore returns a store with a CA that lasts for a day.
func newStore(t *testing.T) certs.Store {
	store := certs.Store{Dir: filepath.Join(t.TempDir(), "certs")}
	must(store.Issue(certs.ForAuthority(), 24*time.Hour))
	return store
}

func leaf(issued certs.Issued) *x509.Certificate {
	return must(tls.LoadX509KeyPair(issued.Cert, issued.Key)).Leaf
}

func verify(issued certs.Issued, host string, usage x509.ExtKeyUsage) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(issued.CA)))
	_, err := leaf(issued).Verify(x509.VerifyOptions{Roots: roots, DNSName: host, KeyUsages: []x509.ExtKeyUsage{usage}})
	return err
}

func TestAWriterIsValidForItsHostsOnly(t *testing.T) {
	request := must(certs.ForWriter("Rollcall.Example.com.:7400", "*.eu.example.com", "192.0.2.1", "[2001:db8::1]:7400"))
	issued := must(newStore(t).Issue(request, time.Hour))
	for _, host := range []string{"rollcall.example.com", "a.eu.example.com", "192.0.2.1", "2001:db8::1"} {
		if err := verify(issued, host, x509.ExtKeyUsageServerAuth); err != nil {
			t.Errorf("%s: %v", host, err)
		}
	}
	expectError(t, verify(issued, "other.example.com", x509.ExtKeyUsageServerAuth), "not other.example.com")
	expectError(t, verify(issued, "", x509.ExtKeyUsageClientAuth), "incompatible key usage")
}

func TestACallerHasItsIdentityAndCannotServe(t *testing.T) {
	issued := must(newStore(t).Issue(must(certs.ForCaller("example.com", europe)), time.Hour))
	if got := fmt.Sprint(leaf(issued).URIs); got != "[spiffe://example.com/cluster/eu]" {
		t.Errorf("the URIs are %s", got)
	}
	if err := verify(issued, "", x509.ExtKeyUsageClientAuth); err != nil {
		t.Error(err)
	}
	expectError(t, verify(issued, "", x509.ExtKeyUsageServerAuth), "incompatible key usage")
	if mode := must(os.Stat(issued.Key)).Mode().Perm(); mode != 0o600 {
		t.Errorf("the key has the mode %v", mode)
	}
}

func TestBadNamesAreRefused(t *testing.T) {
	_, err := certs.ForWriter()
	expectError(t, err, "needs the names")
	_, err = certs.ForWriter("https://rollcall.example.com")
	expectError(t, err, "neither a host name nor an IP address")
	_, err = certs.ForCaller("rollcall", trust.Caller{Role: trust.Admin, Name: "team/ops"})
	expectError(t, err, `"team/ops" must be`)
	_, err = certs.ForCaller("", europe)
	expectError(t, err, `"" must be`)
	_, err = certs.ForCaller("rollcall", trust.Caller{Role: trust.Cluster, Name: "eu--2"})
	expectError(t, err, "cluster ID")
}

func TestACertificateLastsNoLongerThanItsCA(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		store, start := newStore(t), time.Now()
		store.Overwrite = true
		request := must(certs.ForCaller("rollcall", europe))
		for validFor, want := range map[time.Duration]time.Duration{time.Hour: time.Hour, 48 * time.Hour: 24 * time.Hour} {
			issued := must(store.Issue(request, validFor))
			if got := leaf(issued).NotAfter; got.Sub(start) != want || !issued.Expiry.Equal(got) {
				t.Errorf("asked for %v: it expires after %v, reported as %v; want %v", validFor, got.Sub(start), issued.Expiry.Sub(start), want)
			}
		}
		time.Sleep(25 * time.Hour)
		_, err := store.Issue(request, time.Hour)
		expectError(t, err, "has expired")
	})
}

func TestFilesAreReplacedOnlyOnRequest(t *testing.T) {
	store, request := newStore(t), must(certs.ForCaller("rollcall", europe))
	issued := must(store.Issue(request, time.Hour))
	original := leaf(issued)

	_, err := store.Issue(certs.ForAuthority(), time.Hour)
	expectError(t, err, "a CA is never replaced")
	_, err = store.Issue(request, time.Hour)
	expectError(t, err, "--overwrite")
	if !leaf(issued).Equal(original) {
		t.Error("a refused Issue replaced the certificate")
	}

	store.Overwrite = true
	if leaf(must(store.Issue(request, time.Hour))).Equal(original) {
		t.Error("Overwrite kept the old certificate")
	}
	if files := must(os.ReadDir(store.Dir)); len(files) != 4 {
		t.Errorf("want two certificates and two keys, got %v", files)
	}
}

func TestIssuingNeedsACA(t *testing.T) {
	_, err := certs.Store{Dir: t.TempDir()}.Issue(must(certs.ForWriter("localhost")), time.Hour)
	expectError(t, err, "make a CA with")
}
