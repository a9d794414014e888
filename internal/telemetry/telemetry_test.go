package telemetry_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/telemetry"
)

func TestEndpoints(t *testing.T) {
	unready := telemetry.Endpoints{Ready: func() error { return errors.New("no Consul") }, Metrics: telemetry.NewRegistry()}
	moved := telemetry.Endpoints{Metrics: telemetry.NewRegistry(), MetricsPath: "/{stats", AlivePath: "/health/ready", Profiles: true}
	for _, test := range []struct {
		endpoints telemetry.Endpoints
		path      string
		status    int
		body      string
	}{
		{unready, "/healthz", 200, "ok"},
		{unready, "/readyz", 503, "no Consul"},
		{unready, "/metrics", 200, "rollcall_build_info{"},
		{unready, "/debug/pprof/", 404, ""},
		{moved, "/readyz", 200, "ok"},
		{moved, "/metrics", 404, ""},
		{moved, "/{stats", 200, "go_goroutines"},
		{moved, "/health/ready", 204, ""},
		{moved, "/debug/pprof/goroutine?debug=1", 200, "goroutine profile"},
		{moved, "/debug/pprof/cmdline", 404, ""}, // It could hold a token.
	} {
		response := httptest.NewRecorder()
		test.endpoints.Handler().ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, test.path, nil))
		if response.Code != test.status || !strings.Contains(response.Body.String(), test.body) {
			t.Errorf("%s gave %d %.80q, want %d with %q", test.path, response.Code, response.Body, test.status, test.body)
		}
	}
}

func TestLogLines(t *testing.T) {
	for format, want := range map[telemetry.Format]string{
		telemetry.Text: `msg=slow name="a\n\x1b[2J\u009b\u202e" took=1.5s`,
		telemetry.JSON: `"msg":"slow","name":"a\n\u001b[2J\u009b\u202e","took":"1.5s"}`,
	} {
		var out strings.Builder
		log := telemetry.Logging{Level: "warn", Format: format}.Logger(&out)
		log.Info("routine")
		log.Warn("slow", "name", "a\n\x1b[2J\u009b\u202e", "took", 1500*time.Millisecond)
		if got := out.String(); strings.Count(got, "\n") != 1 || !strings.HasSuffix(got, want+"\n") {
			t.Errorf("%s: got %s, want one line that ends in %s", format, got, want)
		}
	}
}
