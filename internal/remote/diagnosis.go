package remote

import (
	"strings"

	"google.golang.org/grpc/status"
)

// dialFailure is why a connection gave no answer, and what to do about it.
type dialFailure struct{ cause, cure string }

func (f dialFailure) Error() string { return f.cause + " (" + f.cure + ")" }

var transportNoise = strings.NewReplacer("connection error: desc = ", "", "transport: ", "", "Error while dialing: ", "",
	"authentication handshake failed: ", "", "tls: failed to verify certificate: ", "", `\"`, `"`, `"`, "")

// diagnose explains a failed connection. It matches on the error's text, because
// that is all that gRPC keeps.
func diagnose(err error, secured bool) dialFailure {
	cause := transportNoise.Replace(status.Convert(err).Message())
	has := func(text string) bool { return strings.Contains(cause, text) }
	hungUp := has("server preface") || has("broken pipe") || has("reset by peer") || has("remote error")
	switch {
	case has("HTTP/1.1 header"):
		return dialFailure{"it speaks HTTP/1", "--writer takes the address in a writer's --listen, not --http-listen"}
	case has("does not look like a TLS handshake"):
		return dialFailure{"it does not speak TLS", "check --writer; for a writer in plaintext, leave out the --tls flags"}
	case has("x509: certificate signed by unknown authority"):
		return dialFailure{cause, "--tls-ca must hold the CA of the writer's certificate"}
	case has("x509: certificate is valid for"), has("x509: certificate is not valid for any"), has("IP SANs"):
		return dialFailure{cause, "dial a name in the writer's certificate; through a port forward, --tls-server-name gives it"}
	case hungUp && secured:
		return dialFailure{cause, "the writer may have refused --tls-cert; its log says why"}
	case hungUp:
		return dialFailure{"it hung up", "if the writer uses TLS, set --tls-cert, --tls-key and --tls-ca"}
	case has("certificate"):
		return dialFailure{cause, "check the --tls flags of both sides"}
	}
	return dialFailure{cause, "check --writer, and that the writer is running"}
}
