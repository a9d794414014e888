package importer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/rollcall/rollcall/internal/backoff"
	"github.com/rollcall/rollcall/watcher/internal/imports"
	"github.com/rollcall/rollcall/watcher/internal/mirror"
	"github.com/rollcall/rollcall/watcher/internal/subscribe"
	"github.com/rollcall/rollcall/watcher/internal/translate"
)

// overLimitPause is how often a Service asks again for a name that was one too many.
const overLimitPause = 30 * time.Second

var sliceBackoff = backoff.Schedule{First: 100 * time.Millisecond, Last: 5 * time.Second}

// keepSlices plans one Service and writes its slices. It returns when to do so again, or zero.
func (t *term) keepSlices(ctx context.Context, key string) time.Time {
	service, stored, current := t.Mirror.WithSlices(key)
	last := t.outcome(key)
	if !current {
		return retryIf(last.matters() || translate.Imports(service) || slices.ContainsFunc(stored, translate.IsImported))
	}
	request, _ := imports.Parse(t.Options, service) // The plan reports the error.
	answers := t.answers.Want(key, last.names, request.Names())
	plan := t.planner.Plan(inputFor(t.Mirror, service, stored, answers))

	next := outcome{importing: plan.Importing, names: request.Names(), endpoints: plan.Endpoints, attempts: last.attempts, repairs: last.repairs}
	wanted := demand{service, answers, plan.Standby}
	due := last.repairs.notBefore(wanted)
	if len(plan.Writes) == 0 || !time.Now().Before(due) {
		next.attempts, due = t.writeSlices(ctx, t.sliceWrites(key, plan), last.attempts)
	}
	if next.attempts.succeededSince(last.attempts) {
		next.repairs = last.repairs.after(wanted)
	}
	next.problems = aboutService(key, plan.Problems...)
	if ends := next.repairs.contestEnds(); !ends.IsZero() {
		next.problems, due = append(next.problems, aboutService(key, contestedProblem)...), earliest(due, ends)
	}
	t.setOutcome(key, next)
	t.Reporter.Imported(key, service, slices.Concat(plan.Problems, plan.Warnings))
	if slices.Contains(slices.Collect(maps.Values(answers)), subscribe.OverLimit) {
		return earliest(due, time.Now().Add(overLimitPause))
	}
	return due
}

// retryIf is for a mirror that is not current. It may become so again with no new list.
func retryIf(matters bool) time.Time {
	if matters {
		return time.Now().Add(lookAgain)
	}
	return time.Time{}
}

func inputFor(m *mirror.Mirror, service *corev1.Service, stored []*discoveryv1.EndpointSlice, answers map[string]*imports.Answer) imports.Input {
	return imports.Input{Service: service, Slices: stored, Answers: answers, Taken: func(name string) bool { return taken(m, service, stored, name) }}
}

// taken does not count a slice of the Service that reached the mirror after stored was
// read. The plan lacks its endpoints, and would put them in a second slice under the next name.
func taken(m *mirror.Mirror, service *corev1.Service, stored []*discoveryv1.EndpointSlice, name string) bool {
	named := func(slice *discoveryv1.EndpointSlice) bool { return slice.Name == name }
	if slices.ContainsFunc(stored, named) {
		return true
	}
	exists := m.HasSlice(service.Namespace + "/" + name)
	_, latest, _ := m.WithSlices(service.Namespace + "/" + service.Name)
	return exists && !slices.ContainsFunc(latest, named)
}

// writeSlices goes on after a failure, since dead endpoints must not stay ready. But it
// then deletes no slice: what failed may be the replacement.
func (t *term) writeSlices(ctx context.Context, writes []write, earlier attempts) (_ attempts, due time.Time) {
	if i := slices.IndexFunc(writes, earlier.awaitsEcho); i >= 0 {
		return earlier, earlier[writes[i].name].notBefore
	}
	next, failed := attempts{}, false
	for _, w := range writes {
		if failed && w.verb == verbDelete {
			break
		}
		next[w.name] = t.try(ctx, w, earlier, sliceBackoff)
		failed = failed || next[w.name].err != nil && w.verb != verbDelete
	}
	return next, next.due()
}

func (t *term) sliceWrites(key string, plan imports.Plan) []write {
	writes := make([]write, len(plan.Writes))
	for i, planned := range plan.Writes {
		w := t.sliceWrite(planned)
		if send := w.send; !plan.Importing {
			w.send = func(ctx context.Context) error {
				if err := t.checkImportsNothing(ctx, key); err != nil {
					return err
				}
				return send(ctx)
			}
		}
		writes[i] = w
	}
	return writes
}

var errLagging = errors.New("the Service does import, and the watch of Services has yet to show that")

// checkImportsNothing asks the API server before a Service loses its slices. The watch
// of slices may be ahead of that of Services, and show what another leader has made.
// It lists, since the watcher has no right to get a Service.
func (t *term) checkImportsNothing(ctx context.Context, key string) error {
	namespace, name, _ := strings.Cut(key, "/")
	byName := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()}
	list, err := t.Kubernetes.CoreV1().Services(namespace).List(ctx, byName)
	if err == nil && slices.ContainsFunc(list.Items, func(service corev1.Service) bool { return translate.Imports(&service) }) {
		return errLagging
	}
	return err
}

func (t *term) sliceWrite(w imports.Write) write {
	client := t.Kubernetes.DiscoveryV1().EndpointSlices
	switch {
	case w.Old == nil:
		return write{verbCreate, resourceSlices, w.New.Name, "", func(ctx context.Context) error {
			_, err := client(w.New.Namespace).Create(ctx, w.New, metav1.CreateOptions{FieldManager: translate.Manager})
			return err
		}}
	case w.New == nil:
		return write{verbDelete, resourceSlices, w.Old.Name, w.Old.ResourceVersion, func(ctx context.Context) error {
			return client(w.Old.Namespace).Delete(ctx, w.Old.Name, deleteOptions(w.Old))
		}}
	}
	return write{verbUpdate, resourceSlices, w.Old.Name, w.Old.ResourceVersion, func(ctx context.Context) error {
		_, err := client(w.New.Namespace).Update(ctx, w.New, metav1.UpdateOptions{FieldManager: translate.Manager})
		return err
	}}
}

func inNamespace(key, namespace string) bool { return strings.HasPrefix(key, namespace+"/") }
