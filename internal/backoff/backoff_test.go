package backoff_test

import (
	"context"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/internal/testbed/bubble"
)

var schedule = backoff.Schedule{First: time.Second, Last: 10 * time.Second}

// sample returns the delays of callers that fail a nanosecond apart.
func sample(failures int) (delays []time.Duration) {
	for range 200 {
		delays = append(delays, schedule.Delay(failures))
		time.Sleep(time.Nanosecond)
	}
	return delays
}

func TestDelaysDoubleUpToTheLastAndSpreadOverAQuarter(t *testing.T) {
	for failures, limit := range map[int]time.Duration{
		0: time.Second, 1: time.Second, 2: 2 * time.Second, 4: 8 * time.Second,
		5: 10 * time.Second, 64: 10 * time.Second, math.MaxInt: 10 * time.Second,
	} {
		bubble.Test(t, func(t *testing.T) {
			delays := sample(failures)
			least, most := slices.Min(delays), slices.Max(delays)
			if least < limit*3/4 || most > limit || most-least < limit/5 {
				t.Errorf("after %d failures: %v to %v, want most of %v to %v", failures, least, most, limit*3/4, limit)
			}
		})
	}
}

func TestDelaysReplayOnAFakeClock(t *testing.T) {
	var first, second []time.Duration
	bubble.Test(t, func(*testing.T) { first = sample(3) })
	bubble.Test(t, func(*testing.T) { second = sample(3) })
	if !slices.Equal(first, second) {
		t.Errorf("two runs differ:\n%v\n%v", first, second)
	}
}

func TestSleepEndsWithItsContext(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		slept := backoff.Sleep(ctx, time.Second)
		if !slept || time.Since(start) != time.Second {
			t.Errorf("a short sleep returned %t after %v", slept, time.Since(start))
		}
		slept = backoff.Sleep(ctx, time.Hour)
		if slept || time.Since(start) != time.Minute {
			t.Errorf("a long sleep returned %t after %v", slept, time.Since(start))
		}
	})
}
