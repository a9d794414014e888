package remote

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall/rollcall/internal/testbed/certstest"
	"github.com/rollcall/rollcall/internal/trust"
)

// These errors come from real connections, so that a change in gRPC's or Go's
// wording shows.
func TestTLSMistakesAreDiagnosed(t *testing.T) {
	https := httptest.NewUnstartedServer(http.NotFoundHandler())
	https.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelInfo)
	https.EnableHTTP2 = true
	https.StartTLS()
	defer https.Close()
	files := certstest.New(t).Caller(trust.Admin, "ops")
	client := must(trust.NewClient(slog.New(slog.DiscardHandler), trust.ClientOptions{Files: files}))
	for address, want := range map[string]string{
		serve(t, ready):                "it does not speak TLS",
		https.Listener.Addr().String(): "--tls-ca must hold the CA",
	} {
		_, err := must(NewDialer([]string{address}, client, time.Minute)).Any(t.Context())
		expectError(t, err, want)
	}
}

func TestAdviceDependsOnTheErrorAndOnTLS(t *testing.T) {
	for _, test := range []struct {
		message string
		secured bool
		want    string
	}{
		{"error reading server preface: EOF", false, "if the writer uses TLS"},
		{"error reading server preface: EOF", true, "may have refused --tls-cert"},
		{"error reading server preface: the frame looked like an HTTP/1.1 header", false, "not --http-listen"},
		{"x509: certificate is valid for a, not b", true, "--tls-server-name"},
		{"x509: certificate has expired", true, "--tls flags of both sides"},
		{"connection refused", false, "that the writer is running"},
	} {
		err := status.Errorf(codes.Unavailable, "connection error: desc = %q", "transport: "+test.message)
		got := diagnose(err, test.secured)
		if !strings.Contains(got.cure, test.want) || strings.Contains(got.cause, "transport:") {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
