package main

import (
	"runtime"
	"runtime/debug"
	"testing"
	"time"
)

func TestTheUsersGOGCWins(t *testing.T) {
	const atStart = 123
	defer debug.SetGCPercent(debug.SetGCPercent(atStart))
	for gogc, want := range map[string]int{"": gcPercent, "123": atStart} {
		t.Setenv("GOGC", gogc)
		tuneGC()
		if got := debug.SetGCPercent(atStart); got != want {
			t.Errorf("with GOGC=%q the percentage is %d, want %d", gogc, got, want)
		}
	}
}

func TestOnlyTheFirstCollectionIsDelayed(t *testing.T) {
	t.Setenv("GOGC", "")
	t.Setenv("GOMEMLIMIT", "")
	before := debug.SetMemoryLimit(-1)
	delayGC()
	for start := time.Now(); debug.SetMemoryLimit(-1) != before; time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("the limit on memory outlasts a collection")
		}
		runtime.GC()
	}
	percent := debug.SetGCPercent(gcPercent)
	debug.SetGCPercent(percent)
	if percent < 0 {
		t.Error("the collector stays off")
	}
}
