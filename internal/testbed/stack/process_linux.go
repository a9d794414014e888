package stack

import "syscall"

// dieWithParent also gives the child a process group of its own, so that Ctrl-C
// reaches only the parent, which stops its children in order.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
