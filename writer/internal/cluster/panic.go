package cluster

import (
	"fmt"
	"runtime/debug"
)

// Panic is the error of work that panicked. Its text has the stack.
type Panic struct{ error }

// Contain turns a panic into a Panic, so that a bug that one cluster runs into does
// not reach the others. The gRPC server's own recovery covers only a handler's goroutine.
func Contain(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = Panic{fmt.Errorf("panic: %v\n%s", value, debug.Stack())}
		}
	}()
	return work()
}
