package trust

import (
	"context"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
)

// CallerExpiry returns when the first of the certificates expires that a gRPC method's
// caller has presented. It is zero without TLS.
func CallerExpiry(ctx context.Context) (expiry time.Time) {
	remote, ok := peer.FromContext(ctx)
	if !ok {
		return expiry
	}
	info, _ := remote.AuthInfo.(credentials.TLSInfo)
	for _, cert := range info.State.PeerCertificates {
		if expiry.IsZero() || cert.NotAfter.Before(expiry) {
			expiry = cert.NotAfter
		}
	}
	return expiry
}
