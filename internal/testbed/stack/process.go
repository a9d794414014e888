package stack

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// Generous, because a loaded machine is slow but not broken.
	startTimeout = 2 * time.Minute
	stopTimeout  = 30 * time.Second
)

// Command describes a child process.
type Command struct {
	Path string
	Args []string
	// Env is added to the parent's environment, from which the settings of
	// rollcall, Consul and Kubernetes clients are left out: a developer's own
	// must never point a test at a real cluster.
	Env []string
	// LogFile collects standard output and error, across restarts.
	LogFile string
}

// Process is a child process. On Linux it dies with its parent.
type Process struct {
	Command
	cmd    *exec.Cmd
	exited chan struct{}
	err    error
}

// Start starts a command.
func Start(command Command) (*Process, error) {
	p := &Process{Command: command}
	if err := p.start(); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Process) start() error {
	log, err := os.OpenFile(p.LogFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.Path, p.Args...)
	cmd.Env = append(Environ(), p.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = dieWithParent()

	started, exited := make(chan error), make(chan struct{})
	go func() {
		// To Linux the parent is the thread that forked, so it must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(exited)
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	p.cmd, p.exited = cmd, exited
	return nil
}

// Environ returns the environment that children inherit. See Command.Env.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc([]string{"ROLLCALL_", "CONSUL_", "KUBE", "ETCD_"}, func(prefix string) bool {
			return strings.HasPrefix(variable, prefix)
		})
	})
}

// Restart kills the process if it still runs, and starts its Command again.
func (p *Process) Restart() error {
	p.Kill()
	return p.start()
}

// PID returns the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Pause freezes the process with SIGSTOP.
func (p *Process) Pause() { p.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (p *Process) Resume() { p.Signal(syscall.SIGCONT) }

// Kill sends SIGKILL and waits for the exit.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop sends SIGTERM and waits. It returns nil if the exit status is 0.
func (p *Process) Stop() error {
	p.Signal(syscall.SIGTERM)
	p.Resume()
	select {
	case <-p.exited:
		return p.err
	case <-time.After(stopTimeout):
		p.Signal(syscall.SIGQUIT) // Go programs answer with their stacks.
		p.Wait()
		return fmt.Errorf("%s ignored SIGTERM for %v", filepath.Base(p.Path), stopTimeout)
	}
}

// Wait waits for the process to exit and returns its state.
func (p *Process) Wait() *os.ProcessState {
	<-p.exited
	return p.cmd.ProcessState
}

// Running reports whether the process has not exited.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Await polls until ready returns nil. It gives up if the process exits.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return fmt.Errorf("%s ended with %v:\n%s", filepath.Base(p.Path), p.cmd.ProcessState, p.Tail())
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w\n%s", filepath.Base(p.Path), err, p.Tail())
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// Log returns all that the process has printed.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.LogFile)
	if err != nil {
		return err.Error()
	}
	return string(log)
}

// Tail returns the last lines of the Log.
func (p *Process) Tail() string {
	lines := strings.SplitAfter(p.Log(), "\n")
	return strings.Join(lines[max(0, len(lines)-60):], "")
}
