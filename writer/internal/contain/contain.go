// Package contain keeps a bug that one cluster runs into from reaching the others.
// Every goroutine that works for one cluster or one call runs under it: the gRPC
// server's own recovery covers only that of a handler.
package contain

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"

	"golang.org/x/sync/errgroup"
)

// Panic is the error of work that panicked. Its text has the stack.
type Panic struct{ error }

// Run turns a panic into a Panic.
func Run(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = Panic{fmt.Errorf("panic: %v\n%s", value, debug.Stack())}
		}
	}()
	return work()
}

// Go is Run on a goroutine of a group.
func Go(group *errgroup.Group, work func() error) {
	group.Go(func() error { return Run(work) })
}

// Panicked reports whether an error is, or wraps, a Panic.
func Panicked(err error) bool { return errors.As(err, new(Panic)) }

// Report logs a Panic.
func Report(log *slog.Logger, err error) {
	log.Error("recovered from a bug; please report it", "error", err)
}

// Reporting runs work that has no caller to tell of a panic, and logs one.
func Reporting(log *slog.Logger, work func()) {
	if err := Run(func() error { work(); return nil }); err != nil {
		Report(log, err)
	}
}
