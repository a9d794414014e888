package trust

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// ServerOptions says how a writer secures its listeners.
type ServerOptions struct {
	Files
	// Insecure allows plaintext off loopback.
	Insecure bool
}

// Server makes credentials for a writer's listeners. Its files are read again
// for each connection. It is a prometheus.Collector of their expiry.
type Server struct {
	*tlsFiles
	insecure bool
}

// NewServer loads the files that the options name.
func NewServer(log *slog.Logger, options ServerOptions) (*Server, error) {
	files, err := options.open(log, options.Insecure)
	if err != nil {
		return nil, err
	}
	if files != nil {
		leaf := files.pair.Get().Leaf
		if caller, err := CallerIn(leaf); err == nil {
			return nil, fmt.Errorf("--tls-cert %s is the certificate of %s %q; a writer needs its own, from `rollcall certs writer`",
				options.Cert, caller.Role, caller.Name)
		}
		if len(leaf.DNSNames)+len(leaf.IPAddresses) == 0 {
			return nil, fmt.Errorf("--tls-cert %s has no host name or IP address, so no client would accept it; `rollcall certs writer HOST` makes one that has", options.Cert)
		}
	}
	return &Server{tlsFiles: files, insecure: options.Insecure}, nil
}

// Credentials returns the credentials for a listener at HOST:PORT, or an error
// if that means plaintext off loopback without Insecure.
func (s *Server) Credentials(address string) (credentials.TransportCredentials, error) {
	switch {
	case s.tlsFiles != nil:
		return credentials.NewTLS(&tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: s.config}), nil
	case s.insecure || isLoopback(address):
		return insecure.NewCredentials(), nil
	}
	return nil, plaintextError("listen on", address)
}

func (s *Server) config(*tls.ClientHelloInfo) (*tls.Config, error) {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{*s.pair.Get()},
		ClientAuth:             tls.RequireAndVerifyClientCert,
		ClientCAs:              s.authorities.Get().pool,
		SessionTicketsDisabled: true,
	}, nil
}

// Authorities returns the pool that clients are checked against, or nil without
// TLS. It is the same pointer until the bundle changes.
func (s *Server) Authorities() *x509.CertPool {
	if s == nil || s.tlsFiles == nil {
		return nil
	}
	return s.authorities.Get().pool
}

// ValidUntil returns the time until which a handshake would accept a client's chain.
// A connection can outlive both its certificate and its authority.
func ValidUntil(chain []*x509.Certificate, authorities *x509.CertPool) (time.Time, error) {
	intermediates := x509.NewCertPool()
	for _, cert := range chain[1:] {
		intermediates.AddCert(cert)
	}
	paths, err := chain[0].Verify(x509.VerifyOptions{
		Roots: authorities, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		return time.Time{}, err
	}
	return slices.MinFunc(paths[0], func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter, nil
}
