package election_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/rollcall/rollcall/internal/testbed/bubble"
	"github.com/rollcall/rollcall/watcher/internal/election"
)

var (
	errForbidden = apierrors.NewForbidden(coordinationv1.Resource("leases"), "rollcall", errors.New("no rule"))
	errRefused   = errors.New("connection refused")
)

// replica runs a candidate with a client of its own, so that its requests can fail alone.
type replica struct {
	*election.Candidate
	stop    context.CancelFunc
	leading atomic.Bool
	terms   atomic.Int32

	mu       sync.Mutex
	failures map[string]error // by verb
	log      strings.Builder
}

func newLeases() k8stesting.ObjectTracker { return fake.NewSimpleClientset().Tracker() }

// start gives every replica the same name, as two pods on one host network have.
func start(t *testing.T, leases k8stesting.ObjectTracker, failures map[string]error) *replica {
	r, client := &replica{failures: failures}, &fake.Clientset{}
	client.AddReactor("*", "*", func(action k8stesting.Action) (bool, runtime.Object, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		err := r.failures[action.GetVerb()]
		return err != nil, nil, err
	})
	client.AddReactor("*", "*", k8stesting.ObjectReaction(leases))
	r.Candidate = election.New(client, "default", "rollcall", "watcher", slog.New(slog.NewTextHandler(r, nil)))

	ctx, stop := context.WithCancel(logr.NewContext(t.Context(), logr.Discard()))
	r.stop = stop
	var running sync.WaitGroup
	running.Go(func() {
		if err := r.Run(ctx, r.lead); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(running.Wait)
	synctest.Wait()
	return r
}

func (r *replica) lead(term context.Context) {
	r.terms.Add(1)
	r.leading.Store(true)
	<-term.Done()
	r.leading.Store(false)
}

func (r *replica) fail(failures map[string]error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures = failures
}

func (r *replica) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *replica) expectLogged(t *testing.T, text string, times int) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Count(r.log.String(), text); got != times {
		t.Errorf("%q is logged %d times, want %d:\n%s", text, got, times, &r.log)
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestAStandbyTakesOverSoonAfterTheLeaderStops(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		leases := newLeases()
		leader, standby := start(t, leases, nil), start(t, leases, nil)
		pass(time.Minute)
		if !leader.leading.Load() || standby.terms.Load() != 0 || standby.Err() != nil {
			t.Fatalf("the first leads: %t; the second had %d terms and the error %v", leader.leading.Load(), standby.terms.Load(), standby.Err())
		}
		leader.stop()
		pass(2200 * time.Millisecond)
		if leader.leading.Load() || !standby.leading.Load() {
			t.Errorf("the first leads: %t; the second leads: %t", leader.leading.Load(), standby.leading.Load())
		}
		leader.expectLogged(t, "lost the Lease", 0)
	})
}

func TestACutOffLeaderStopsBeforeTheStandbyStarts(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		leases := newLeases()
		leader, standby := start(t, leases, nil), start(t, leases, nil)
		pass(time.Minute + time.Millisecond)
		leader.fail(map[string]error{"get": errRefused, "update": errRefused})
		for range 164 { // 16.4 s
			pass(100 * time.Millisecond)
			if leader.leading.Load() && standby.leading.Load() {
				t.Fatal("both lead")
			}
		}
		if !standby.leading.Load() || !errors.Is(leader.Err(), errRefused) {
			t.Fatalf("the standby leads: %t; the old leader's error is %v", standby.leading.Load(), leader.Err())
		}
		leader.expectLogged(t, "lost the Lease", 1)
		leader.expectLogged(t, "cannot take part", 1)

		leader.fail(nil)
		standby.stop()
		pass(2200 * time.Millisecond)
		if leader.terms.Load() != 2 || leader.Err() != nil {
			t.Errorf("back in contact, it has had %d terms and has the error %v", leader.terms.Load(), leader.Err())
		}
	})
}

func TestAForbiddenWriteIsNotClearedByAReadThatWorks(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := start(t, newLeases(), map[string]error{"create": errForbidden})
		pass(time.Minute)
		if err := r.Err(); err == nil || !strings.Contains(err.Error(), `permission "create"`) {
			t.Errorf("got the error %v", err)
		}
		r.expectLogged(t, "cannot take part", 1)

		r.fail(nil)
		pass(2200 * time.Millisecond)
		if !r.leading.Load() || r.Err() != nil {
			t.Errorf("with the permission, it leads: %t, and has the error %v", r.leading.Load(), r.Err())
		}
	})
}

func TestEachOutageIsLoggedOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		leases := newLeases()
		start(t, leases, nil)
		standby := start(t, leases, nil)
		for range 2 {
			standby.fail(map[string]error{"get": errRefused})
			pass(time.Minute)
			standby.fail(nil)
			pass(time.Minute)
		}
		standby.expectLogged(t, "cannot take part", 2)
	})
}

func TestLosingARaceIsNoError(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := start(t, newLeases(), map[string]error{"create": apierrors.NewAlreadyExists(coordinationv1.Resource("leases"), "rollcall")})
		if r.leading.Load() || r.Err() != nil {
			t.Errorf("it leads: %t, and has the error %v", r.leading.Load(), r.Err())
		}
	})
}
