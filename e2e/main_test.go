// Package e2e tests the rollcall binary against real Consul and Kubernetes API
// servers. The harness_*_test.go files hold what the tests share; start with
// newWorld.
package e2e

import (
	"context"
	"flag"
	"log"
	"os"
	"sync"
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/stack"
	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

var soak = flag.Bool("soak", false, "run the long versions of the fairness and outage tests")

// sharedDir holds the files of the servers that outlive a test.
var sharedDir string

// These start on first use, so that running one test is quick.
var (
	binary = sync.OnceValues(func() (stack.Binary, error) { return stack.Build(context.Background()) })

	sharedEtcd = sync.OnceValues(func() (*kube.Etcd, error) {
		etcd, err := kube.StartEtcd(context.Background(), sharedDir)
		if err == nil {
			sharedProcesses <- etcd.Process
		}
		return etcd, err
	})

	sharedAPIServers = [...]func() (*kube.Cluster, error){sync.OnceValues(startSharedAPIServer), sync.OnceValues(startSharedAPIServer)}

	sharedProcesses = make(chan *stack.Process, 3)
)

func startSharedAPIServer() (*kube.Cluster, error) {
	etcd, err := sharedEtcd()
	if err != nil {
		return nil, err
	}
	server, err := kube.Start(context.Background(), sharedDir, etcd)
	if err == nil {
		sharedProcesses <- server.Process
	}
	return server, err
}

func TestMain(m *testing.M) {
	// Most tests wait more than they compute, so run more of them than there are
	// cores. The command line is parsed later, and wins.
	err := flag.Set("test.parallel", "6")
	if err == nil {
		sharedDir, err = os.MkdirTemp("", "rollcall-e2e-")
	}
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(sharedDir)

	m.Run()
	close(sharedProcesses)
	for process := range sharedProcesses {
		process.Kill()
	}
}
