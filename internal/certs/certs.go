// Package certs is a small certificate authority for writers and their callers,
// kept as PEM files in one directory.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/trust"
)

// DefaultTrustDomain is the host part of callers' SPIFFE IDs. Writers accept any.
const DefaultTrustDomain = "rollcall"

// clockSkew is how far back a certificate is dated, for machines whose clocks lag.
const clockSkew = 5 * time.Minute

var (
	// segment is what SPIFFE allows in a trust domain; it is safe in a file name too.
	segment  = regexp.MustCompile(`^[a-z0-9][-_.a-z0-9]{0,62}$`)
	hostName = regexp.MustCompile(`^(\*\.)?[a-z0-9][-_.a-z0-9]{0,252}$`)
)

// Request is a certificate that is yet to be signed.
type Request struct {
	file     string // without its extension
	template x509.Certificate
}

// ForAuthority describes a CA. Its name includes the time, so that the old and the
// new CA differ during a rotation.
func ForAuthority() Request {
	return Request{file: "ca", template: x509.Certificate{
		Subject: pkix.Name{CommonName: "rollcall CA " + time.Now().UTC().Format("20060102T150405.000")},
		IsCA:    true, MaxPathLen: -1,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}}
}

// ForWriter describes the certificate of writers that clients dial by these
// names or IP addresses. A port after one is ignored.
func ForWriter(hosts ...string) (Request, error) {
	if len(hosts) == 0 {
		return Request{}, errors.New("a writer's certificate needs the names or IP addresses that clients dial")
	}
	r := leaf("writer", x509.ExtKeyUsageServerAuth)
	for _, host := range hosts {
		if bare, port, err := net.SplitHostPort(host); err == nil && !strings.Contains(port, "/") {
			host = bare
		}
		host = strings.ToLower(strings.TrimSuffix(host, "."))
		switch ip := net.ParseIP(strings.Trim(host, "[]")); {
		case ip != nil:
			r.template.IPAddresses = append(r.template.IPAddresses, ip)
		case hostName.MatchString(host):
			r.template.DNSNames = append(r.template.DNSNames, host)
		default:
			return Request{}, fmt.Errorf("%q is neither a host name nor an IP address", host)
		}
	}
	return r, nil
}

// ForCaller describes a client's certificate. It has no host name and no usage
// for servers, so its holder cannot pose as a writer.
func ForCaller(trustDomain string, caller trust.Caller) (Request, error) {
	for _, text := range []string{trustDomain, caller.Name} {
		if !segment.MatchString(text) {
			return Request{}, fmt.Errorf("%q must be 1 to 63 letters, digits, dots, dashes and underscores, and start with a letter or digit", text)
		}
	}
	if caller.Role == trust.Cluster {
		if err := rules.ClusterID(caller.Name); err != nil {
			return Request{}, err
		}
	}
	r := leaf(string(caller.Role)+"-"+caller.Name, x509.ExtKeyUsageClientAuth)
	r.template.URIs = []*url.URL{{Scheme: "spiffe", Host: trustDomain, Path: "/" + string(caller.Role) + "/" + caller.Name}}
	return r, nil
}

func leaf(name string, usage x509.ExtKeyUsage) Request {
	return Request{file: name, template: x509.Certificate{
		Subject:     pkix.Name{CommonName: name[:min(len(name), 64)]},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{usage},
	}}
}

// Store is a directory of certificates and keys, its CA's among them.
type Store struct {
	Dir string
	// Overwrite allows Issue to replace files.
	Overwrite bool
}

// Issued is a certificate in a store.
type Issued struct {
	trust.Files
	Expiry time.Time
}

// Issue makes a key and a certificate, which lasts no longer than its CA does.
func (s Store) Issue(request Request, validFor time.Duration) (Issued, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Issued{}, err
	}
	template := &request.template
	template.BasicConstraintsValid = true
	template.NotBefore, template.NotAfter = time.Now().Add(-clockSkew), time.Now().Add(validFor)
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if !template.IsCA {
		signer, err = s.authority()
		if err != nil {
			return Issued{}, err
		}
	}
	if template.NotAfter.After(signer.Leaf.NotAfter) {
		template.NotAfter = signer.Leaf.NotAfter
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return Issued{}, err
	}
	issued := Issued{Files: s.files(request.file), Expiry: template.NotAfter}
	return issued, s.save(issued.Files, der, key)
}

func (s Store) files(name string) trust.Files {
	return trust.Files{Cert: filepath.Join(s.Dir, name+".crt"), Key: filepath.Join(s.Dir, name+".key"), CA: filepath.Join(s.Dir, "ca.crt")}
}

func (s Store) authority() (tls.Certificate, error) {
	files := s.files("ca")
	ca, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return ca, fmt.Errorf("%w; make a CA with `rollcall certs ca`, or name its directory with --dir", err)
	case err != nil:
		return ca, fmt.Errorf("%s and %s: %w", files.Cert, files.Key, err)
	case !ca.Leaf.IsCA:
		return ca, fmt.Errorf("%s is not a CA's certificate", files.Cert)
	case time.Now().After(ca.Leaf.NotAfter):
		return ca, fmt.Errorf("the CA in %s has expired; make another with `rollcall certs ca` and a new --dir", files.Cert)
	}
	return ca, nil
}
