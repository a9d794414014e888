// Package notice tells a Service's owner what is wrong with it, by a Kubernetes
// Event and a log line, once per cause.
package notice

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/rollcall/rollcall/watcher/internal/apierror"
	"github.com/rollcall/rollcall/watcher/internal/translate"
)

// The reasons of Events.
const (
	reasonWarning  = "SyncWarning"
	reasonRefused  = "SyncRefused"
	reasonRejected = "SyncRejected"
)

// maxRejections is how many of a Service's rejections are remembered. A writer
// repeats them on each stream, and never says that one is over.
const maxRejections = 32

// maxBurst is how many Events one Service may get at once: enough for all its
// warnings and remembered rejections.
const maxBurst = 64

// Board remembers what has been said of each Service. It is safe for concurrent use.
type Board struct {
	log *slog.Logger

	mu       sync.Mutex
	recorder record.EventRecorder
	said     map[string]said
}

type said struct {
	uid        types.UID
	refusal    string
	warnings   []string
	rejections []string
}

// New returns a board. It must be opened before anything is posted.
func New(log *slog.Logger) *Board { return &Board{log: log, said: map[string]said{}} }

// Open sends Events to the API server, in the background, until ctx ends.
func (b *Board) Open(ctx context.Context, client kubernetes.Interface) {
	// By default the tenth message on one Service and all after it become one Event.
	correlation := record.CorrelatorOptions{BurstSize: maxBurst, MaxEvents: maxBurst + 1}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(correlation))
	broadcaster.StartRecordingToSink(&sink{EventSink: &typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")}, log: b.log})
	b.mu.Lock()
	defer b.mu.Unlock()
	b.recorder = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "rollcall"}).WithLogger(klog.FromContext(ctx))
}

// Translated posts the warnings and the refusal that the last result did not have.
func (b *Board) Translated(service *corev1.Service, result translate.Result) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s, refusal := b.recall(service), result.Update.GetRefusal().GetReason()
	if refusal != "" && refusal != s.refusal {
		b.post(service, reasonRefused, refusal)
	}
	for _, warning := range result.Warnings {
		if !slices.Contains(s.warnings, warning) {
			b.post(service, reasonWarning, warning)
		}
	}
	s.refusal, s.warnings = refusal, result.Warnings
	b.remember(service, s)
}

// Rejected posts a writer's rejection, unless it is known or echoes a refusal.
func (b *Board) Rejected(service *corev1.Service, message string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.recall(service)
	if s.refusal != "" || slices.Contains(s.rejections, message) {
		return
	}
	b.post(service, reasonRejected, message)
	s.rejections = append(s.rejections[max(0, len(s.rejections)-maxRejections+1):], message)
	b.remember(service, s)
}

// Forget drops a Service, "namespace/name", that is gone.
func (b *Board) Forget(service string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.said, service)
}

// Troubled counts the Services that have a warning or a refusal.
func (b *Board) Troubled() (count int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.said {
		if s.refusal != "" || len(s.warnings) > 0 {
			count++
		}
	}
	return count
}

func (b *Board) recall(service *corev1.Service) said {
	if s := b.said[keyOf(service)]; s.uid == service.UID {
		return s
	}
	return said{uid: service.UID}
}

func (b *Board) remember(service *corev1.Service, s said) {
	if s.refusal == "" && len(s.warnings)+len(s.rejections) == 0 {
		delete(b.said, keyOf(service))
	} else {
		b.said[keyOf(service)] = s
	}
}

func (b *Board) post(service *corev1.Service, reason, message string) {
	b.log.Warn("a Service needs attention", "service", keyOf(service), "reason", reason, "cause", message)
	b.recorder.Event(service, corev1.EventTypeWarning, reason, message)
}

func keyOf(service *corev1.Service) string { return service.Namespace + "/" + service.Name }

// sink says once if Events are forbidden. The recorder would drop them in silence.
type sink struct {
	record.EventSink
	log  *slog.Logger
	once sync.Once
}

func (s *sink) Create(event *corev1.Event) (*corev1.Event, error) {
	created, err := s.EventSink.Create(event)
	if apierrors.IsForbidden(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		s.once.Do(func() {
			s.log.Warn("Events are lost; syncing goes on", "cause", apierror.Explain("create", "events", err))
		})
	}
	return created, err
}
