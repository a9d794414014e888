// Package network sends requests through real kube-proxy and CoreDNS to what rollcall
// imports. kube-proxy rewrites the firewall, so the test binary runs itself again in
// a new network namespace, and starts every server from there.
package network

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testbed/stack"
)

var enabled = flag.Bool("network", false, "run the tests, which need root")

const (
	// binaryVariable gives the second run the path of rollcall, and so tells it from the first.
	binaryVariable = "NETWORK_TEST_BINARY"
	// lifetime bounds the namespace, whatever go test's -timeout says.
	lifetime = 8 * time.Minute
)

// isolation is set in the second run, the only one that runs tests.
var isolation namespace

func TestMain(m *testing.M) {
	flag.Parse()
	log.SetFlags(0)
	var err error
	switch {
	case !*enabled:
		log.Print("skipped: these tests need root; run make test-network")
	case os.Getenv(binaryVariable) == "":
		err = runInNewNamespace()
	default:
		if isolation, err = setUpNamespace(); err == nil {
			m.Run()
		}
	}
	if err != nil {
		log.Fatal(err)
	}
}

func runInNewNamespace() error {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return errors.New("make test-network needs root on Linux, to run kube-proxy in a network namespace of its own")
	}
	// The namespace has no way out, so all that may download comes first.
	for _, name := range []string{"consul", "etcd", "kube-apiserver", "kube-proxy", "coredns", "nft", "ip"} {
		if _, err := stack.Tool(context.Background(), name); err != nil {
			return err
		}
	}
	binary, err := stack.Build(context.Background())
	if err != nil {
		return err
	}
	// A run that is killed cannot remove its own files.
	dir, err := os.MkdirTemp("", "rollcall-network-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	ctx, cancel := context.WithTimeout(context.Background(), lifetime)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/proc/self/exe", os.Args[1:]...)
	// Consul would send its checks of the backends to a developer's HTTP proxy.
	cmd.Env = append(stack.Environ(), binaryVariable+"="+string(binary), "TMPDIR="+dir, "NO_PROXY=*")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = inNewNamespace()

	// To Linux the parent is the thread that forked, so it must outlive the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot make a network namespace, which in a container needs CAP_SYS_ADMIN and CAP_NET_ADMIN: %w", err)
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("the tests in the network namespace: %w", errors.Join(err, ctx.Err()))
	}
	return nil
}
