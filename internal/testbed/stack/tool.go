// Package stack runs real programs on loopback for the tests, the demo and the
// benchmarks. Its sub-packages start Consul and Kubernetes.
package stack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Root returns the top of the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "scripts", "tool")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is not inside a checkout of rollcall")
}

// Tool returns the path of a program that scripts/tool knows, and installs it
// if it is missing.
func Tool(ctx context.Context, name string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	// go test runs packages side by side, and each may find the program missing.
	script, err := os.Open(filepath.Join(root, "scripts", "tool"))
	if err != nil {
		return "", err
	}
	defer script.Close()
	if err := syscall.Flock(int(script.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("lock %s: %w", script.Name(), err)
	}
	return Output(exec.CommandContext(ctx, script.Name(), name))
}

// Output runs a command and returns its trimmed standard output. An error
// includes the standard error.
func Output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(stdout)), nil
}
