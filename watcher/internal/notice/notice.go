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

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/logonce"
	"github.com/rollcall/rollcall/watcher/internal/apierror"
	"github.com/rollcall/rollcall/watcher/internal/translate"
)

// The reasons of Events.
const (
	reasonWarning  = "SyncWarning"
	reasonRefused  = "SyncRefused"
	reasonRejected = "SyncRejected"
	reasonGrace    = "AddressUnknown"
	reasonImport   = "ImportWarning"
)

// maxRejections is how many of a Service's rejections are remembered. A writer
// repeats them on each stream, and never says that one is over.
const maxRejections = 32

// maxBurst is how many Events one Service may get at once: enough for all its
// warnings and remembered rejections.
const maxBurst = 64

// Reporter remembers what it has reported for each Service, so that it repeats
// nothing. It is safe for concurrent use.
type Reporter struct {
	log *slog.Logger

	mu       sync.Mutex
	recorder record.EventRecorder
	reported map[string]reported
	// imports has the warnings of the other direction, which come and go by themselves.
	imports map[string]reported
}

// reported is what has been reported for one Service. A Service that is created
// again has another UID, and starts with nothing.
type reported struct {
	uid        types.UID
	refusal    string
	warnings   []string
	rejections []rejection
}

// rejection is a writer's rejection, as an Event.
type rejection struct{ reason, message string }

// New returns a reporter. Call Start before reporting anything.
func New(log *slog.Logger) *Reporter {
	return &Reporter{log: log, reported: map[string]reported{}, imports: map[string]reported{}}
}

// Start sends Events to the API server, in the background, until ctx ends.
func (r *Reporter) Start(ctx context.Context, client kubernetes.Interface) {
	// By default the tenth message on one Service and all after it become one Event.
	correlation := record.CorrelatorOptions{BurstSize: maxBurst, MaxEvents: maxBurst + 1}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(correlation))
	broadcaster.StartRecordingToSink(&sink{EventSink: &typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")}, log: r.log, logged: logonce.Causes{Limit: 1000}})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.recorder = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "rollcall"}).WithLogger(klog.FromContext(ctx))
}

// Translated reports the warnings and the refusal that the last result did not have.
func (r *Reporter) Translated(service *corev1.Service, result translate.Result) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last, refusal := r.load(service), result.Update.GetRefusal().GetReason()
	if refusal != "" && refusal != last.refusal {
		r.emit(service, reasonRefused, refusal)
	}
	for _, warning := range result.Warnings {
		if !slices.Contains(last.warnings, warning) {
			r.emit(service, reasonWarning, warning)
		}
	}
	last.refusal, last.warnings = refusal, result.Warnings
	// The next grace is news again, even if the writer uses the same words.
	if !result.LacksAddress() {
		last.rejections = slices.DeleteFunc(last.rejections, func(r rejection) bool { return r.reason == reasonGrace })
	}
	r.store(service, last)
}

// Rejected reports a writer's rejection, unless it has been reported before. It
// skips a refused Service, whose rejection only repeats the refusal.
func (r *Reporter) Rejected(service *corev1.Service, received *rollcallv1.Rejection) {
	event := rejection{reason: reasonRejected, message: received.GetMessage()}
	if received.GetReason() == rollcallv1.RejectionReason_REJECTION_REASON_ADDRESS_UNKNOWN {
		event.reason = reasonGrace
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.load(service)
	if last.refusal != "" || slices.Contains(last.rejections, event) {
		return
	}
	r.emit(service, event.reason, event.message)
	last.rejections = append(last.rejections[max(0, len(last.rejections)-maxRejections+1):], event)
	r.store(service, last)
}

// Imported reports the warnings about a Service's imports that the last call for its
// key did not have. The Service may be nil if there are none.
func (r *Reporter) Imported(key string, service *corev1.Service, warnings []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.imports[key]
	delete(r.imports, key)
	for _, warning := range warnings {
		if last.uid != service.UID || !slices.Contains(last.warnings, warning) {
			r.emit(service, reasonImport, warning)
		}
		r.imports[key] = reported{uid: service.UID, warnings: warnings}
	}
}

// Forget drops a Service, "namespace/name", that is gone.
func (r *Reporter) Forget(service string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.reported, service)
}

// CountWarned counts the Services that have a warning or a refusal.
func (r *Reporter) CountWarned() (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, last := range r.reported {
		if last.refusal != "" || len(last.warnings) > 0 {
			count++
		}
	}
	return count
}

func (r *Reporter) load(service *corev1.Service) reported {
	if last := r.reported[keyOf(service)]; last.uid == service.UID {
		return last
	}
	return reported{uid: service.UID}
}

func (r *Reporter) store(service *corev1.Service, last reported) {
	if last.refusal == "" && len(last.warnings)+len(last.rejections) == 0 {
		delete(r.reported, keyOf(service))
	} else {
		r.reported[keyOf(service)] = last
	}
}

func (r *Reporter) emit(service *corev1.Service, reason, message string) {
	r.log.Warn("a Service needs attention", "service", keyOf(service), "reason", reason, "cause", message)
	r.recorder.Event(service, corev1.EventTypeWarning, reason, message)
}

func keyOf(service *corev1.Service) string { return service.Namespace + "/" + service.Name }

// sink logs once for each namespace in which Events are forbidden, since the recorder would drop them
// silently. The broadcaster calls it from one goroutine.
type sink struct {
	record.EventSink
	log    *slog.Logger
	logged logonce.Causes
}

func (s *sink) Create(event *corev1.Event) (*corev1.Event, error) {
	created, err := s.EventSink.Create(event)
	forbidden := apierrors.IsForbidden(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
	if forbidden && s.logged.First(event.Namespace) {
		s.log.Warn("Events are lost; syncing goes on", "cause", apierror.Explain("create", apierror.In(event.Namespace, "events"), err))
	}
	return created, err
}
