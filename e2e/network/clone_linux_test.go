package network

import "syscall"

// inNewNamespace also ends the child with its parent. The child's servers follow, and
// the kernel frees the namespace with the last of them.
func inNewNamespace() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
}
