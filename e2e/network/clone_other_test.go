//go:build !linux

package network

import "syscall"

// inNewNamespace is never reached. It lets TestMain compile, and say that it needs Linux.
func inNewNamespace() *syscall.SysProcAttr { return nil }
