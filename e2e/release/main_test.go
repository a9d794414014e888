package release

import (
	"context"
	"flag"
	"log"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testbed/stack"
	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

// patience bounds every wait. It is long so that a loaded machine fails no test.
const patience = time.Minute

var (
	// sharedDir holds the programs, and the files of the servers, that outlive a test.
	sharedDir       string
	sharedProcesses []*stack.Process

	// sharedAPIServer starts on first use, so that a test without it is quick.
	sharedAPIServer = sync.OnceValues(startAPIServer)
)

func startAPIServer() (*kube.Cluster, error) {
	etcd, err := kube.StartEtcd(context.Background(), sharedDir)
	if err != nil {
		return nil, err
	}
	sharedProcesses = append(sharedProcesses, etcd.Process)
	server, err := kube.Start(context.Background(), sharedDir, etcd)
	if err != nil {
		return nil, err
	}
	sharedProcesses = append(sharedProcesses, server.Process)
	return server, nil
}

func TestMain(m *testing.M) {
	// The tests with servers mostly wait. The command line is parsed later, and wins.
	err := flag.Set("test.parallel", "6")
	if err != nil {
		log.Fatal(err)
	}
	sharedDir, err = os.MkdirTemp("", "rollcall-release-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(sharedDir)

	m.Run()
	for _, process := range sharedProcesses {
		process.Kill()
	}
}

// check ends the test on an error.
func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls until the condition returns nil.
func eventually(t *testing.T, condition func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for {
		err := condition()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", patience, err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}
