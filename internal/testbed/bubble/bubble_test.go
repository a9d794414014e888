package bubble

import (
	"sync"
	"testing"
	"time"
)

// Under the race detector, this crashes with plain synctest.Test.
func TestTimersThatAreDueAtOnceFireOnTheFakeClock(t *testing.T) {
	Test(t, func(t *testing.T) {
		start := time.Now()
		var group sync.WaitGroup
		for range 8 {
			group.Go(func() {
				for range 20000 {
					if fired := <-time.After(0); !fired.Equal(start) {
						t.Errorf("fired at %v, want %v", fired, start)
						return
					}
				}
			})
		}
		group.Wait()
	})
}
