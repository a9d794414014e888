package stack_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testbed/stack"
)

const parentLog = "STACK_TEST_PARENT_LOG"

func TestAChildDiesWithItsKilledParent(t *testing.T) {
	if log := os.Getenv(parentLog); log != "" {
		child := start(t, stack.Command{Path: "sleep", Args: []string{"60"}, LogFile: log})
		fmt.Println(child.PID())
		child.Wait()
		return
	}
	log := filepath.Join(t.TempDir(), "log")
	parent := start(t, stack.Command{Path: os.Args[0], Args: []string{"-test.run", t.Name()}, Env: []string{parentLog + "=" + log}, LogFile: log})
	var child int
	if err := parent.Await(t.Context(), func(context.Context) error { _, err := fmt.Sscanln(parent.Log(), &child); return err }); err != nil {
		t.Fatal(err)
	}
	if !alive(child) {
		t.Fatal("the child did not start")
	}

	parent.Kill()
	for deadline := time.Now().Add(30 * time.Second); alive(child); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the child outlived its parent")
		}
	}
}

func start(t *testing.T, command stack.Command) *stack.Process {
	t.Helper()
	process, err := stack.Start(command)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(process.Kill)
	return process
}

// alive is false for a zombie, which a container without an init never reaps.
func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func TestAPortIsFreeWhileChildrenAreStarting(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var starting sync.WaitGroup
	defer starting.Wait()
	defer stop()
	for range 4 {
		starting.Go(func() {
			for ctx.Err() == nil {
				_ = exec.Command("true").Run()
			}
		})
	}
	for range 500 {
		listener, err := net.Listen("tcp", stack.Address())
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
	}
}
