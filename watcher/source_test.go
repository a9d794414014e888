package watcher

import (
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/bubble"
	"github.com/rollcall/rollcall/watcher/internal/notice"
	"github.com/rollcall/rollcall/watcher/internal/translate"
)

func TestRemovalsWaitBrieflyForALaggingWatch(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var reminders atomic.Int32
		s := newSource(notice.New(nil))
		s.changed = func(...string) { reminders.Add(1) }
		step := func(incomplete bool, addresses []string, want ...string) {
			t.Helper()
			result := translate.Result{Incomplete: incomplete, Update: &rollcallv1.ServiceUpdate{}}
			for _, address := range addresses {
				result.Update.Endpoints = append(result.Update.Endpoints, &rollcallv1.Endpoint{Address: address})
			}
			s.last["shop/web"] = s.delayRemovals("shop/web", result)
			var got []string
			for _, e := range s.last["shop/web"].update.GetEndpoints() {
				got = append(got, e.GetAddress())
			}
			slices.Sort(got)
			if !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		step(false, []string{"a"}, "a")
		step(true, nil, "a")
		step(true, []string{"b"}, "a", "b") // Additions don't wait.
		time.Sleep(maxWatchLag)
		synctest.Wait()
		if reminders.Load() != 1 {
			t.Errorf("%d reminders", reminders.Load())
		}
		step(true, []string{"b"}, "b")
		step(true, nil) // A lasting fault delays nothing more.

		step(false, []string{"c"}, "c")
		step(true, nil, "c")
		step(false, []string{"d"}, "d") // The Node has come.

		s.forgetAll()
		step(true, []string{"e"}, "e") // A new term knows nothing of the last.
	})
}

func TestDerivedIDIsStable(t *testing.T) {
	if got := derivedID("abc"); got != "ba7816bf8f01" {
		t.Errorf("got %s; a change would orphan every cluster that has no --cluster-id", got)
	}
}
