// Package contain keeps a bug that one cluster runs into from reaching the others.
package contain

import (
	"fmt"
	"runtime/debug"
)

// Panic is the error of work that panicked. Its text has the stack.
type Panic struct{ error }

// Run turns a panic into a Panic. The gRPC server's own recovery covers only the
// goroutine of a handler.
func Run(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = Panic{fmt.Errorf("panic: %v\n%s", value, debug.Stack())}
		}
	}()
	return work()
}
