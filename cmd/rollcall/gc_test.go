package main

import (
	"runtime/debug"
	"testing"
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
