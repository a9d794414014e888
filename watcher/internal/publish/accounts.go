package publish

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/watcher/internal/notice"
	"github.com/rollcall/rollcall/watcher/internal/translate"
)

// account is what the export, or the import, has to say about a Service.
type account struct {
	service *corev1.Service
	// summary says what the Service asks for, with its Consul names. It is "" if the Service is to
	// have no condition.
	summary string
	// names are the valid Consul names that it is exported under.
	names      []string
	unselected bool
	conditions []notice.Condition
	// settled is set once Consul, or the imported slices, have caught up with the account. since is
	// when the account began to wait for that.
	settled bool
	since   time.Time
}

func (a *account) saysTheSame(b *account) bool {
	return a != nil && a.service.UID == b.service.UID && a.summary == b.summary && slices.Equal(a.conditions, b.conditions)
}

// accounts has maps by the Service's key, except for exporters.
type accounts struct {
	exports, imports map[string]*account
	// unsent are the exports that are not settled, and have been described since the last call of Sent.
	unsent map[string]*account
	// exporters has the Services of each Consul name, which is in lower case.
	exporters map[string]map[string]bool
}

func newAccounts() accounts {
	return accounts{
		exports: map[string]*account{}, imports: map[string]*account{}, unsent: map[string]*account{},
		exporters: map[string]map[string]bool{},
	}
}

// Described takes a Service's translation and its conditions, as they are sent to the writer.
// The Service is nil if it is gone. A change of its pods costs no more than a comparison.
func (p *Publisher) Described(key string, service *corev1.Service, result translate.Result, conditions []notice.Condition) {
	if !p.Enabled {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.exports[key]
	if service == nil {
		p.setExport(key, nil)
		return
	}
	next := exportOf(p.Options, service, result, last)
	next.conditions = conditions
	if !last.saysTheSame(next) {
		p.setExport(key, next)
	} else if last.service != service { // Its status may have been edited.
		last.service = service
		p.enqueue(key)
	}
	if a := p.exports[key]; !a.settled {
		p.unsent[key] = a
	}
}

// exportOf returns an account without conditions. It reuses the names of the last account, which
// may be nil, if they cannot have changed.
func exportOf(options translate.Options, service *corev1.Service, result translate.Result, last *account) *account {
	a := &account{service: service, unselected: result.Update == nil, since: time.Now()}
	switch {
	case translate.FlagExcluding(options, service.Namespace) != "":
	case a.unselected && concernsItsOwner(service, result):
		a.summary = result.Decisions[len(result.Decisions)-1]
	case a.unselected:
	case last != nil && last.service == service && !last.unselected:
		a.summary, a.names = last.summary, last.names
	default:
		a.summary, a.names = namesOf(options, service)
	}
	return a
}

// concernsItsOwner reports whether a person has annotated an unselected Service for export, and so
// will want to know why it is not selected.
func concernsItsOwner(service *corev1.Service, result translate.Result) bool {
	if _, made := service.Annotations[translate.AnnotationConsulName]; made {
		return false
	}
	for key := range service.Annotations {
		if !strings.HasPrefix(key, translate.AnnotationImport) && key != translate.AnnotationFailover {
			return true
		}
	}
	return len(result.Warnings) > 0
}

func namesOf(options translate.Options, service *corev1.Service) (summary string, names []string) {
	exports := translate.ExportsOf(options, service)
	if exports.BadName != nil {
		return "no Consul name", nil
	}
	names = append([]string{exports.Name}, slices.Sorted(maps.Values(exports.PerPort))...)
	summary = fmt.Sprintf("Consul name %q", names[0])
	for _, name := range names[1:] {
		summary += fmt.Sprintf(", %q", name)
	}
	return summary, names
}

// setExport needs the lock. The account is nil for a Service that is gone.
func (p *Publisher) setExport(key string, next *account) {
	var before, after []string
	if last := p.exports[key]; last != nil {
		before = last.names
	}
	delete(p.exports, key)
	delete(p.unsent, key)
	if next != nil {
		p.exports[key], after = next, next.names
	}
	if !slices.Equal(before, after) {
		p.noteExporter(key, before, false)
		p.noteExporter(key, after, true)
	}
	p.enqueue(key)
}

func (p *Publisher) noteExporter(key string, names []string, exports bool) {
	for _, name := range names {
		name = strings.ToLower(name)
		keys := p.exporters[name]
		delete(keys, key)
		for other := range keys {
			if p.exports[other].settled { // The others are looked at when they settle.
				p.enqueue(other)
			}
		}
		switch {
		case exports && keys == nil:
			p.exporters[name] = map[string]bool{key: true}
		case exports:
			keys[key] = true
		case len(keys) == 0:
			delete(p.exporters, name)
		}
	}
}

// Sent implements stream.Config.OnDescribed. The function that it returns settles the exports
// described so far.
func (p *Publisher) Sent() (acked func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	sent := p.unsent
	if len(sent) == 0 {
		return nil
	}
	p.unsent = map[string]*account{}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		for key, a := range sent {
			a.settled = true
			p.enqueue(key)
		}
	}
}

// Planned takes the importer's account of a Service, which may be nil. The summary is "" if it imports nothing.
func (p *Publisher) Planned(key string, service *corev1.Service, summary string, conditions []notice.Condition, settled bool) {
	if !p.Enabled {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.imports[key]
	if service == nil || summary == "" {
		delete(p.imports, key)
		if last != nil || service != nil && meta.FindStatusCondition(service.Status.Conditions, Imported) != nil {
			p.enqueue(key)
		}
		return
	}
	next := &account{service: service, summary: summary, conditions: conditions, settled: settled, since: time.Now()}
	if last.saysTheSame(next) && last.settled == settled {
		if last.service == service {
			return
		}
		next.since = last.since
	}
	p.imports[key] = next
	p.enqueue(key)
}

// accountsOf returns copies of a Service's accounts. An account is nil while it is unknown.
func (p *Publisher) accountsOf(key string, service *corev1.Service) (export, imports *account) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a := p.exports[key]; a != nil && a.service.UID == service.UID {
		export = new(*a)
		export.conditions = slices.Concat(a.conditions, p.Reporter.Of(notice.Writer, key), p.sharedHere(service.Namespace, a.names))
	}
	switch a := p.imports[key]; {
	case !p.Options.Import || !translate.Imports(service) || translate.FlagExcluding(p.Options, service.Namespace) != "":
		imports = &account{}
	case a != nil && a.service.UID == service.UID:
		imports = new(*a)
	}
	return export, imports
}

// sharedHere returns a note for each name that another namespace of this cluster exports too. It
// names only the first such namespace, so that a further namespace changes few conditions. It
// needs the lock.
func (p *Publisher) sharedHere(namespace string, names []string) (notes []notice.Condition) {
	for _, name := range names {
		var others []string
		for key := range p.exporters[strings.ToLower(name)] {
			if its := rules.NamespaceOf(key); its != namespace {
				others = append(others, its)
			}
		}
		if len(others) == 0 {
			continue
		}
		message := fmt.Sprintf("%q is shared with the namespace %s", name, slices.Min(others))
		if slices.Min(others) != slices.Max(others) {
			message += ", and others"
		}
		notes = append(notes, notice.Condition{Reason: notice.Reason{Partial: true}, Message: message})
	}
	return notes
}
