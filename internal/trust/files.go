package trust

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/rollcall/rollcall/internal/reload"
)

// Files names one side's PEM files. The zero value means plaintext.
type Files struct {
	Cert string // its certificate, followed by any intermediates
	Key  string // that certificate's private key
	CA   string // the authorities whose certificates it accepts
}

// tlsFiles holds the parsed contents of Files, and reloads them when they change.
type tlsFiles struct {
	pair        *reload.Value[*tls.Certificate]
	authorities *reload.Value[authorities]
}

// authorities is a CA bundle.
type authorities struct {
	pool *x509.CertPool
	// expiry is the latest expiry in the bundle. The earliest would raise false
	// alarms during a rotation, when the bundle still holds the old CA.
	expiry time.Time
}

// open loads the files. It returns nil for plaintext.
func (f Files) open(log *slog.Logger, insecure bool) (*tlsFiles, error) {
	switch {
	case f == Files{}:
		return nil, nil
	case insecure:
		return nil, errors.New("--insecure means plaintext, but TLS files are set too; drop one or the other")
	case f.Cert == "" || f.Key == "" || f.CA == "":
		return nil, errors.New("mutual TLS needs all of --tls-cert, --tls-key and --tls-ca; `rollcall certs` makes them")
	}
	pair, err := reload.Load(log, parsePair, f.Cert, f.Key)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert %s and --tls-key %s: %w", f.Cert, f.Key, err)
	}
	bundle, err := reload.Load(log, parseAuthorities, f.CA)
	if err != nil {
		return nil, fmt.Errorf("--tls-ca %s: %w", f.CA, err)
	}
	return &tlsFiles{pair: pair, authorities: bundle}, nil
}

func parsePair(contents [][]byte) (*tls.Certificate, error) {
	pair, err := tls.X509KeyPair(contents[0], contents[1])
	return &pair, err
}

// parseAuthorities refuses a truncated bundle. AppendCertsFromPEM would silently
// drop a CA from it, which would end the streams of that CA's clients.
func parseAuthorities(contents [][]byte) (authorities, error) {
	bundle := authorities{pool: x509.NewCertPool()}
	blocks := 0
	for block, rest := pem.Decode(contents[0]); block != nil; block, rest = pem.Decode(rest) {
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return authorities{}, fmt.Errorf("its %s block is not a certificate: %w", block.Type, err)
		}
		blocks++
		bundle.pool.AddCert(cert)
		if cert.NotAfter.After(bundle.expiry) {
			bundle.expiry = cert.NotAfter
		}
	}
	if blocks == 0 || blocks != bytes.Count(contents[0], []byte("-----BEGIN")) {
		return authorities{}, errors.New("it must hold one or more complete PEM certificates, each starting on its own line")
	}
	return bundle, nil
}
