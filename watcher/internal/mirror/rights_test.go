package mirror

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/rollcall/rollcall/internal/testbed/bubble"
	"github.com/rollcall/rollcall/internal/testbed/clientset"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
	simkube "github.com/rollcall/rollcall/internal/testbed/sim/kube"
	"github.com/rollcall/rollcall/watcher/internal/listwatch"
	"github.com/rollcall/rollcall/watcher/internal/translate"
)

// These tests need an order of events, or a span of time, that a real API server cannot give.

func namespaceWithUID(name, uid string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(uid)}}
}

// limited returns a mirror of the namespaces shop and bank, whose client forbids some requests.
func limited(t *testing.T, forbids func(clienttesting.Action) bool) (*Mirror, *fake.Clientset) {
	client := fake.NewSimpleClientset(namespaceWithUID("kube-system", "of-system"), namespaceWithUID("shop", "of-shop"), namespaceWithUID("bank", "of-bank"))
	client.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return forbids(action), nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "", nil)
	})
	options := translate.DefaultOptions()
	options.AllowNamespaces, options.DenyNamespaces = []string{"denied", "shop", "bank", "shop"}, []string{"denied"}
	return New(Config{
		Client: clientset.Wrap(client), Options: options, ProbeInterval: probeInterval, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
		OnChange: func(...string) {}, OnListed: func() {}, OnFailure: func() { t.Error("a failure was counted") }, OnChecked: func(bool) {},
	}), client
}

func gets(action clienttesting.Action, names ...string) bool {
	get, ok := action.(clienttesting.GetActionImpl)
	return ok && slices.Contains(names, get.Name)
}

// beyondRoles holds for a request that no Role in shop or bank can allow.
func beyondRoles(action clienttesting.Action) bool {
	return !gets(action, "shop", "bank") && action.GetNamespace() != "shop" && action.GetNamespace() != "bank"
}

func TestTheSourcesOfTheUID(t *testing.T) {
	var requests atomic.Int32
	for name, c := range map[string]struct {
		given   string
		forbids func(clienttesting.Action) bool
		want    string
	}{
		"the flag":                {"given", func(clienttesting.Action) bool { return false }, "given"},
		"kube-system":             {"", func(clienttesting.Action) bool { return false }, "of-system"},
		"the first Namespace":     {"", beyondRoles, "of-shop"},
		"never the second":        {"", func(a clienttesting.Action) bool { return gets(a, "kube-system", "shop") }, ""},
		"rights that come midway": {"", func(clienttesting.Action) bool { return requests.Add(1) == 1 }, "of-system"},
	} {
		m, _ := limited(t, c.forbids)
		m.config.ClusterUID = c.given
		if uid, err := m.ReadUID(t.Context()); uid != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s: got %q and %v, want %q", name, uid, err, c.want)
		}
	}
}

func TestUnderRolesALongNameCostsNoMoreLists(t *testing.T) {
	m, client := limited(t, beyondRoles)
	const name = "a-name-of-many-parts"
	for _, namespace := range []string{"shop", "bank"} {
		fixture.Must(t, client.Tracker().Add(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}))
	}
	_, err := m.LoadFor(t.Context(), "shop/"+name, func(*corev1.Service) bool { return false })
	fixture.Must(t, err)
	m.WithInput("shop/"+name, func(in translate.Input) { fixture.Equal(t, "namesake", in.NameCollisions[name], "bank/"+name) })
	lists := slices.DeleteFunc(client.Actions(), func(a clienttesting.Action) bool { return !a.Matches("list", "services") || a.GetNamespace() != "bank" })
	fixture.Equal(t, "lists in bank, with the one that tries the right", len(lists), 2)
}

func TestUnderRolesTheUIDStaysAndDenialsStop(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		m, client := limited(t, beyondRoles)
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		running.Go(func() {
			if err := m.Run(t.Context()); err != nil {
				t.Error(err)
			}
		})
		time.Sleep(time.Second)
		fixture.Must(t, m.Err())
		client.ClearActions()

		fixture.Must(t, client.Tracker().Update(corev1.SchemeGroupVersion.WithResource("namespaces"), namespaceWithUID("shop", "made-again"), ""))
		time.Sleep(2 * watchLifetime)
		fixture.Must(t, m.Err())
		fixture.Equal(t, "the UID", m.UID(), "of-shop")
		if i := slices.IndexFunc(client.Actions(), beyondRoles); i >= 0 {
			t.Errorf("a request was made that is known to be forbidden: %v", client.Actions()[i])
		}
	})
}

// An API server that has just started forbids requests until it has read the roles.
func TestAGivenUIDStillNoticesAnotherClusterAfterAForbiddenStart(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var requests atomic.Int32
		m, client := limited(t, func(clienttesting.Action) bool { return requests.Add(1) == 1 })
		m.config.ClusterUID = "of-system"
		ended := make(chan error, 1)
		go func() { ended <- m.Run(t.Context()) }()
		time.Sleep(time.Second)
		fixture.Must(t, m.Err())

		fixture.Must(t, client.Tracker().Update(corev1.SchemeGroupVersion.WithResource("namespaces"), namespaceWithUID("kube-system", "of-another"), ""))
		select {
		case err := <-ended:
			fixture.Is(t, err, errOtherCluster)
		case <-time.After(time.Minute):
			t.Error("the mirror follows another cluster under this one's UID")
		}
	})
}

func TestManyNamespacesAreListedAFewAtATime(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		api, options := simkube.New("uid"), translate.DefaultOptions()
		api.Forbid(metav1.NamespaceAll, make(chan struct{}))
		for n := range 100 {
			options.AllowNamespaces = append(options.AllowNamespaces, fmt.Sprint("team-", n))
		}
		var mu sync.Mutex
		var open, most int
		count := func(change int) {
			mu.Lock()
			defer mu.Unlock()
			open += change
			most = max(most, open)
		}
		client := api.Client(func(_ context.Context, verb, _ string) error {
			if verb == "list" {
				count(1)
				time.Sleep(10 * time.Millisecond)
				count(-1)
			}
			return nil
		})
		m := New(Config{
			Client: client, Options: options, ProbeInterval: probeInterval, Logger: slog.New(slog.DiscardHandler),
			OnChange: func(...string) {}, OnListed: func() {}, OnFailure: func() { t.Error("a failure was counted") }, OnChecked: func(bool) {},
		})
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		running.Go(func() { fixture.Must(t, m.Run(t.Context())) })
		time.Sleep(2 * watchLifetime)
		fixture.Equal(t, "a check passes", m.Check(t.Context()), true)
		mu.Lock()
		defer mu.Unlock()
		// The probe of etcd waits for no turn.
		if most < listwatch.AtOnce || most > listwatch.AtOnce+1 {
			t.Errorf("%d lists at once", most)
		}
	})
}
