package main

import (
	"os"
	"runtime"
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

// firstGCBytes is far below the chart's limit for a watcher, in whose pod a command may run.
const firstGCBytes = 96 << 20

// delayGC puts off the first collection until the process has firstGCBytes. A command that lists a
// cluster and exits would otherwise spend half its time collecting a heap that only grows.
func delayGC() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	limit, percent := debug.SetMemoryLimit(firstGCBytes), debug.SetGCPercent(-1)
	runtime.AddCleanup(new(*byte), func(struct{}) {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
	}, struct{}{})
}
