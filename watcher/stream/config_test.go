package stream

import (
	"log/slog"
	"strings"
	"testing"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/bubble"
)

func TestRunReturnsAndSaysWhyIfItCouldNeverSync(t *testing.T) {
	for want, config := range map[string]Config{
		"Writers is empty": {Source: &bench{}},
		"Source is nil":    {Writers: []string{"passthrough:///a"}},
	} {
		// A Run that waits is a deadlock, which fails the bubble.
		bubble.Test(t, func(t *testing.T) {
			var log strings.Builder
			config.Logger = slog.New(slog.NewTextHandler(&log, nil))
			New(config).Run(t.Context(), &rollcallv1.Hello{ClusterId: "eu"})
			if err := config.Validate(); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(log.String(), want) {
				t.Errorf("got %v and the log %q, want %q in both", err, &log, want)
			}
		})
	}
}
