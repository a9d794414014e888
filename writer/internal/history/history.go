// Package history logs changes to instances, so that the log can tell later what
// removed one.
package history

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/plan"
)

// maxNamed is how many of a Service's removed instances its line names.
const maxNamed = 20

// Outcome is what became of a transaction.
type Outcome string

const (
	Committed Outcome = "committed"
	// Unknown is that of a transaction whose answer was lost. If Consul did commit it,
	// no later one repeats its changes, so this is their only trace.
	Unknown Outcome = "unknown"
)

// Log logs the changes of one commit, which may take many transactions. It is not
// safe for concurrent use.
type Log struct {
	log         *slog.Logger
	everyChange bool
	removed     map[group]*removals
}

// group is what the removals in one line share.
type group struct {
	service string
	reason  plan.Reason
	outcome Outcome
}

type removals struct {
	count           int
	addresses, pods []string
}

// New takes a logger that names the cluster. Unless everyChange is set, only removals
// that no delta asked for are logged, at Flush.
func New(log *slog.Logger, everyChange bool) *Log { return &Log{log: log, everyChange: everyChange} }

// Add takes the changes of one transaction.
func (l *Log) Add(outcome Outcome, changes []plan.Change) {
	for _, change := range changes {
		switch {
		case l.everyChange:
			l.logChange(outcome, change)
		case change.Kind == plan.Remove && change.Reason != rollcallv1.ChangeReason_CHANGE_REASON_DELTA:
			l.countRemoval(group{change.Old.Service, change.Reason, outcome}, change.Old)
		}
	}
}

// Flush logs one line for each Service and reason.
func (l *Log) Flush() {
	groups := slices.SortedFunc(maps.Keys(l.removed), func(a, b group) int {
		return cmp.Or(cmp.Compare(a.service, b.service), cmp.Compare(a.reason, b.reason), cmp.Compare(a.outcome, b.outcome))
	})
	for _, g := range groups {
		removed := l.removed[g]
		l.log.Info("instances removed", "service", g.service, "reason", word(g.reason.String()), "instances", removed.count,
			"addresses", strings.Join(removed.addresses, ","), "pods", strings.Join(removed.pods, ","), "outcome", string(g.outcome))
	}
	l.removed = nil
}

func (l *Log) logChange(outcome Outcome, change plan.Change) {
	instance := change.Subject()
	l.log.LogAttrs(context.Background(), slog.LevelInfo, "instance changed",
		slog.String("service", instance.Service),
		slog.String("kind", word(change.Kind.String())),
		slog.String("reason", word(change.Reason.String())),
		slog.String("pod", instance.Pod),
		slog.String("address", addressOf(instance)),
		slog.String("health", instance.Check.Status),
		slog.String("consul_name", instance.Name),
		slog.String("node", instance.Node),
		slog.String("id", instance.ID),
		slog.String("outcome", string(outcome)))
}

func (l *Log) countRemoval(g group, instance *catalog.Stored) {
	if l.removed == nil {
		l.removed = map[group]*removals{}
	}
	if l.removed[g] == nil {
		l.removed[g] = &removals{}
	}
	removed := l.removed[g]
	removed.count++
	if removed.count > maxNamed {
		return
	}
	removed.addresses = append(removed.addresses, addressOf(instance))
	if instance.Pod != "" && !slices.Contains(removed.pods, instance.Pod) {
		removed.pods = append(removed.pods, instance.Pod)
	}
}

func addressOf(instance *catalog.Stored) string {
	return net.JoinHostPort(instance.Address, strconv.Itoa(instance.Port))
}

// word gives "purge" for CHANGE_REASON_PURGE, as `rollcall events` does.
func word(enum string) string { return strings.ToLower(enum[strings.LastIndex(enum, "_")+1:]) }
