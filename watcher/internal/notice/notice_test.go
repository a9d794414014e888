package notice

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/bubble"
	"github.com/rollcall/rollcall/watcher/internal/translate"
)

func web(uid types.UID) *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: uid}}
}

func warnings(texts ...string) translate.Result { return translate.Result{Warnings: texts} }

func refusal(reason string) translate.Result {
	return translate.Result{Update: &rollcallv1.ServiceUpdate{State: &rollcallv1.ServiceUpdate_Refusal{Refusal: &rollcallv1.Refusal{Reason: reason}}}}
}

// newReporter also returns a check of the Events since the last check.
func newReporter(t *testing.T) (r *Reporter, expect func(events ...string)) {
	r, recorder := New(slog.New(slog.DiscardHandler)), record.NewFakeRecorder(100)
	r.recorder = recorder
	return r, func(want ...string) {
		t.Helper()
		var got []string
		for len(recorder.Events) > 0 {
			got = append(got, strings.TrimPrefix(<-recorder.Events, "Warning "))
		}
		if !slices.Equal(got, want) {
			t.Errorf("got the Events %q, want %q", got, want)
		}
	}
}

func TestAWarningIsReportedWhenItAppears(t *testing.T) {
	r, expect := newReporter(t)
	r.Translated(web("1"), warnings("port"))
	r.Translated(web("1"), warnings("port", "weight"))
	expect("SyncWarning port", "SyncWarning weight")
	if got := r.CountWarned(); got != 1 {
		t.Errorf("%d Services have warnings, want 1", got)
	}

	r.Translated(web("1"), warnings())
	if len(r.reported) != 0 {
		t.Errorf("a mended Service is still remembered: %v", r.reported)
	}
	r.Translated(web("1"), warnings("port"))
	expect("SyncWarning port")
}

func TestARecreatedOrForgottenServiceStartsAfresh(t *testing.T) {
	r, expect := newReporter(t)
	r.Translated(web("1"), warnings("port"))
	r.Translated(web("2"), warnings("port"))
	r.Forget("shop/web")
	r.Translated(web("2"), warnings("port"))
	expect("SyncWarning port", "SyncWarning port", "SyncWarning port")
}

func TestARefusalIsNotRepeatedAsARejection(t *testing.T) {
	r, expect := newReporter(t)
	r.Translated(web("1"), refusal("empty name"))
	r.Translated(web("1"), refusal("empty name"))
	r.Rejected(web("1"), "the watcher refused it")
	r.Translated(web("1"), refusal("long name"))
	expect("SyncRefused empty name", "SyncRefused long name")
}

func TestOnlyTheLatestRejectionsAreRemembered(t *testing.T) {
	r, expect := newReporter(t)
	var want []string
	for i := range maxRejections + 1 {
		r.Rejected(web("1"), fmt.Sprint(i))
		want = append(want, fmt.Sprint("SyncRejected ", i))
	}
	expect(want...)
	r.Rejected(web("1"), "1")
	r.Rejected(web("1"), "0")
	expect("SyncRejected 0")
	if got := r.CountWarned(); got != 0 {
		t.Errorf("%d Services have warnings; a rejection is not one", got)
	}
}

func TestManyWarningsReachTheAPIServerUnmerged(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		client, r := fake.NewSimpleClientset(), New(slog.New(slog.DiscardHandler))
		var got, want []string
		client.PrependReactor("create", "events", func(action k8stesting.Action) (bool, runtime.Object, error) {
			event := action.(k8stesting.CreateAction).GetObject().(*corev1.Event)
			got = append(got, event.Message)
			return true, event, nil
		})
		for i := range 40 {
			want = append(want, fmt.Sprint("warning ", i))
		}
		r.Start(t.Context(), client)
		r.Translated(web("1"), warnings(want...))
		synctest.Wait()
		if !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	})
}

func TestForbiddenEventsAreLoggedOnce(t *testing.T) {
	forbidden := apierrors.NewForbidden(corev1.Resource("events"), "", errors.New("no rule"))
	terminating := apierrors.NewForbidden(corev1.Resource("events"), "", errors.New("terminating"))
	terminating.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}
	for err, want := range map[error]int{forbidden: 1, terminating: 0} {
		var log strings.Builder
		s := &sink{EventSink: failingSink{err: err}, log: slog.New(slog.NewTextHandler(&log, nil))}
		for range 3 {
			if _, got := s.Create(&corev1.Event{}); !errors.Is(got, err) {
				t.Errorf("Create returned %v, want %v", got, err)
			}
		}
		if got := strings.Count(log.String(), "Events are lost"); got != want {
			t.Errorf("%v is logged %d times, want %d", err, got, want)
		}
	}
}

type failingSink struct {
	record.EventSink
	err error
}

func (s failingSink) Create(*corev1.Event) (*corev1.Event, error) { return nil, s.err }
