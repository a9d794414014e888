// Package certstest issues certificates for tests.
package certstest

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/certs"
	"github.com/rollcall/rollcall/internal/trust"
)

// Authority is a CA in a test's directory. Issuing again replaces the files.
type Authority struct {
	// Files are the CA's own.
	Files trust.Files
	// ValidFor applies to what is issued next.
	ValidFor time.Duration

	t     testing.TB
	store certs.Store
}

// New makes a CA.
func New(t testing.TB) *Authority {
	t.Helper()
	a := &Authority{t: t, store: certs.Store{Dir: t.TempDir(), Overwrite: true}, ValidFor: 24 * time.Hour}
	a.Files = a.issue(certs.ForAuthority(), nil)
	a.ValidFor = time.Hour
	return a
}

// Writer issues a writer's certificate.
func (a *Authority) Writer(hosts ...string) trust.Files {
	a.t.Helper()
	return a.issue(certs.ForWriter(hosts...))
}

// Caller issues a client's certificate.
func (a *Authority) Caller(role trust.Role, name string) trust.Files {
	a.t.Helper()
	return a.issue(certs.ForCaller(certs.DefaultTrustDomain, trust.Caller{Role: role, Name: name}))
}

func (a *Authority) issue(request certs.Request, err error) trust.Files {
	a.t.Helper()
	check(a.t, err)
	issued, err := a.store.Issue(request, a.ValidFor)
	check(a.t, err)
	return issued.Files
}

// Concatenate replaces a file with the contents of others, in one step.
func Concatenate(t testing.TB, target string, sources ...string) {
	t.Helper()
	var all []byte
	for _, source := range sources {
		all = append(all, read(t, source)...)
	}
	check(t, os.WriteFile(target+".new", all, 0o600))
	check(t, os.Rename(target+".new", target))
}

// BareClient configures a client with none of rollcall's own checks, so that a
// refusal is the server's. It sends no certificate if files names none.
func BareClient(t testing.TB, files trust.Files) *tls.Config {
	t.Helper()
	config := &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(read(t, files.CA))
	if files.Cert != "" {
		pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		check(t, err)
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return config
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return content
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
