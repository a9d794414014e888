package e2e

import (
	"fmt"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testbed/stack"
	"github.com/rollcall/rollcall/internal/testbed/stack/consul"
)

// patience bounds every wait that states no bound of its own. It is long so
// that a loaded machine fails no test.
const patience = time.Minute

// world is one test's Consul, namespace and processes. All end with the test,
// and print their logs if it fails.
//
// Call t.Parallel first, unless the test asserts a time bound: Go runs the tests
// that don't call it one by one, before all others.
type world struct {
	t      *testing.T
	dir    string
	consul *consul.Datacenter
	// namespace is the test's own, and has this name in each of its clusters.
	namespace string

	clusters int
	logs     atomic.Int32
}

var worlds atomic.Int32

// newWorld starts a Consul that keeps its state in memory.
func newWorld(t *testing.T) *world {
	t.Helper()
	return newWorldWith(t, consul.Options{})
}

func newWorldWith(t *testing.T, options consul.Options) *world {
	t.Helper()
	// Build first: an idle Consul is only quiet for its first minute.
	_, err := binary()
	check(t, err)
	return &world{t: t, dir: t.TempDir(), consul: consul.ForTest(t, options), namespace: fmt.Sprintf("test-%d", worlds.Add(1))}
}

func (w *world) logFile(name string) string {
	return filepath.Join(w.dir, fmt.Sprintf("%s-%d.log", name, w.logs.Add(1)))
}

// proxy starts a TCP proxy to a host:port.
func (w *world) proxy(target string) *stack.Proxy {
	w.t.Helper()
	proxy, err := stack.NewProxy(target)
	check(w.t, err)
	w.t.Cleanup(proxy.Close)
	return proxy
}

// check ends the test on an error.
func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls until the condition returns nil.
func eventually(t testing.TB, condition func() error) {
	t.Helper()
	within(t, patience, condition)
}

// within polls until the condition returns nil, and ends the test with its last
// error if that takes longer than the bound.
func within(t testing.TB, bound time.Duration, condition func() error) {
	t.Helper()
	for start := time.Now(); ; {
		err, waited := condition(), time.Since(start)
		switch {
		case waited > bound && err == nil:
			t.Fatalf("took %v; the bound is %v", waited, bound)
		case waited > bound:
			t.Fatalf("after %v: %v", bound, err)
		case err == nil:
			return
		}
		time.Sleep(min(10*time.Millisecond+waited/20, 200*time.Millisecond))
	}
}

// throughout ends the test if the condition fails at any poll in a period.
func throughout(t testing.TB, period time.Duration, condition func() error) {
	t.Helper()
	for start := time.Now(); time.Since(start) < period; time.Sleep(100 * time.Millisecond) {
		if err := condition(); err != nil {
			t.Fatalf("after %v: %v", time.Since(start).Round(time.Millisecond), err)
		}
	}
}
