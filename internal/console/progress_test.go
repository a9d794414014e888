package console

import (
	"strings"
	"testing"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/bubble"
)

func TestProgressShowsOnlyForLongWork(t *testing.T) {
	for _, test := range []struct {
		terminal bool
		step     time.Duration
		want     string
	}{
		{false, time.Millisecond, ""},
		{true, time.Millisecond, ""},
		{false, time.Second, "purge a: 2 of 4\npurge a: 4 of 4\n"},
		{true, 50 * time.Millisecond, "\rpurge a: 2 of 4\rpurge a: 4 of 4\r\x1b[K"},
	} {
		bubble.Test(t, func(t *testing.T) {
			var out strings.Builder
			meter := newProgressMeter(&out, "purge a")
			meter.terminal = test.terminal
			for done := range uint32(4) {
				time.Sleep(test.step)
				meter.add(&rollcallv1.Progress{Done: done + 1, Total: 4})
			}
			meter.finish()
			if out.String() != test.want {
				t.Errorf("%+v: got %q", test, out.String())
			}
		})
	}
}
