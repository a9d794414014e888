// Package metrics holds the writer's counters and histograms.
package metrics

import (
	"context"
	"errors"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/connect"
	"github.com/rollcall/rollcall/writer/internal/consul"
)

// Prefix starts the name of every metric of the writer.
const Prefix = "rollcall_writer_"

// Set is one writer's metrics. No label's values depend on what a cluster sends.
type Set struct {
	CommitDelay, BatchSize, TxnDuration prometheus.Histogram
	Repairs, Expiries, NodeReads        prometheus.Counter

	errors, changes, rejections *prometheus.CounterVec
}

// New registers the metrics, unless registerer is nil.
func New(registerer prometheus.Registerer) *Set {
	factory := promauto.With(registerer)
	histogram := func(name, help string, buckets []float64) prometheus.Histogram {
		return factory.NewHistogram(prometheus.HistogramOpts{Name: Prefix + name, Help: help, Buckets: buckets})
	}
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: Prefix + name, Help: help})
	}
	// Every series exists from the start, so that its first increase shows as one.
	counters := func(name, help, label string, values []string) *prometheus.CounterVec {
		vec := factory.NewCounterVec(prometheus.CounterOpts{Name: Prefix + name, Help: help}, []string{label})
		for _, value := range values {
			vec.WithLabelValues(value)
		}
		return vec
	}
	seconds := prometheus.ExponentialBuckets(0.001, 2, 16)
	return &Set{
		CommitDelay: histogram("commit_delay_seconds", "Time from the arrival of the oldest change in an ack to that ack.", seconds),
		BatchSize:   histogram("batch_operations", "Operations in a committed transaction, the fence included.", prometheus.ExponentialBuckets(2, 2, 7)),
		TxnDuration: histogram("transaction_duration_seconds", "Time that a batch took, in the writer's queue and in Consul.", seconds),
		Repairs:     counter("repairs_total", "Instances written or removed because something else had changed them."),
		Expiries:    counter("expiries_total", "Clusters that this writer has expired."),
		NodeReads:   counter("node_reads_total", "Reads of a node's instances and checks."),
		errors:      counters("errors_total", "Failed requests to Consul.", "kind", []string{"denied", "conflict", "refused", "unavailable", "rate_limited"}),
		changes:     counters("changes_total", "Committed changes to instances.", "kind", labels(rollcallv1.ChangeKind_name, changePrefix)),
		rejections: counters("rejections_total", "Problems with a Service, each counted when it first appears.", "reason",
			labels(rollcallv1.RejectionReason_name, rejectionPrefix)),
	}
}

const changePrefix, rejectionPrefix = "CHANGE_KIND_", "REJECTION_REASON_"

func (s *Set) Changed(kind rollcallv1.ChangeKind, reason rollcallv1.ChangeReason) {
	s.changes.WithLabelValues(label(kind.String(), changePrefix)).Inc()
	if reason == rollcallv1.ChangeReason_CHANGE_REASON_REPAIR {
		s.Repairs.Inc()
	}
}

// CountError counts the error of a request to Consul, if it has one.
func (s *Set) CountError(err error) {
	_, rolledBack := errors.AsType[consul.Rollback](err)
	kind := "unavailable"
	switch {
	case err == nil || errors.Is(err, context.Canceled):
		return
	case connect.RateLimited(err):
		kind = "rate_limited"
	case errors.Is(err, consul.ErrDenied):
		kind = "denied"
	case errors.Is(err, consul.ErrConflict):
		kind = "conflict"
	case rolledBack || errors.Is(err, consul.ErrUnacceptable):
		kind = "refused"
	}
	s.errors.WithLabelValues(kind).Inc()
}

func (s *Set) Rejected(reason rollcallv1.RejectionReason) {
	s.rejections.WithLabelValues(label(reason.String(), rejectionPrefix)).Inc()
}

func label(enum, prefix string) string { return strings.ToLower(strings.TrimPrefix(enum, prefix)) }

func labels(enum map[int32]string, prefix string) []string {
	var values []string
	for number, name := range enum {
		if number != 0 {
			values = append(values, label(name, prefix))
		}
	}
	return values
}
