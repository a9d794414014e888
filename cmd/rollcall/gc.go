package main

import (
	"os"
	"runtime/debug"
)

// gcPercent lets the heap grow by half of what is live, where Go lets it double.
// An idle process collects next to nothing either way.
const gcPercent = 50

// tuneGC gives way to the user's GOGC. GOMEMLIMIT holds beside either.
func tuneGC() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}
