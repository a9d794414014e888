//go:build !linux

package stack

import "syscall"

// dieWithParent leaves the child in its parent's process group, where at least
// Ctrl-C reaches it.
func dieWithParent() *syscall.SysProcAttr { return nil }
