// Package bubble runs tests on testing/synctest's fake clock.
package bubble

import (
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/rollcall/rollcall/internal/testbed/stack"
)

// Test is [synctest.Test], made safe for the race detector.
//
// In Go 1.26 the timers of a bubble share one race context. The detector crashes
// when two threads fire timers at once (https://go.dev/issue/78156), so with it
// the process goes on with a single thread. It still finds races, since it
// judges by synchronization and not by timing.
func Test(t *testing.T, f func(*testing.T)) {
	t.Helper()
	if stack.RaceDetector {
		runtime.GOMAXPROCS(1) // Never restored: other bubbles may be running.
	}
	synctest.Test(t, f) //nolint:forbidigo // the one call
}
