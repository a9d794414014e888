package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/certstest"
	"github.com/rollcall/rollcall/internal/testbed/stack"
	"github.com/rollcall/rollcall/internal/trust"
)

func TestTheGoExampleFollowsAFileAndItsServers(t *testing.T) {
	t.Parallel()
	w, ca := newWorld(t), certstest.New(t)
	program, path := filepath.Join(w.dir, "example"), filepath.Join(w.dir, "servers.txt")
	outputIn(t, "..", "go", "build", stack.RaceFlag(), "-ldflags=-s -w", "-o", program, "./examples/go")
	for _, source := range []string{"main.go", "inventory.go", "servers.go"} {
		readText(t, "../examples/go/"+source) // The test cache follows the files that a test opens.
	}
	up, down, db := stack.Address(), stack.Address(), stack.Address()
	listener, err := net.Listen("tcp", up)
	check(t, err)
	defer listener.Close()
	sample := readText(t, "../examples/go/servers.txt")
	check(t, sameSet("the documented file", []string{sample}, documented(t, "clients.md", "Go")[:1]))
	listed := strings.NewReplacer("127.0.0.1:8080", up, "127.0.0.1:8081", down, "127.0.0.1:5432", db).Replace(sample)
	for i := range 12 {
		listed += fmt.Sprintf(" Job-%d\t%s\r\n", i, db)
	}
	check(t, os.WriteFile(path, []byte(listed), 0o600))

	writer := w.writer(tlsFlags(ca.Writer("127.0.0.1"))...)
	args := slices.Concat([]string{"--writer", writer.Address, "--cluster-id", "legacy"}, tlsFlags(ca.Caller(trust.Cluster, "legacy")), []string{path})
	process, err := stack.Binary(program).Start(w.logFile("example"), nil, args...)
	check(t, err)
	example := w.supervise(&stack.Daemon{Process: process})
	reload := func(content string) {
		check(t, os.WriteFile(path, []byte(content), 0o600))
		example.Signal(syscall.SIGHUP)
	}
	w.await("web", up+" passing", down+" critical")
	w.await("job-11", db+" critical")

	check(t, listener.Close())
	w.await("web", up+" critical", down+" critical")
	reload(strings.Replace(listed, "web "+down, "", 1))
	w.await("web", up+" critical")

	before := w.catalog()
	reload("web nowhere")
	example.awaitLog("keeping the last list", "servers.txt:1")
	// This removal is held only because the example calls Resync and not Changed.
	reload("cache " + db)
	w.await("cache", db+" critical")
	status := w.cli(writer.Address, tlsFlags(ca.Caller(trust.Admin, "ops"))...)
	eventually(t, func() error { return status("status").is(3, "rollcall reap") })
	example.stop()
	w.expectUntouched(before)
}
