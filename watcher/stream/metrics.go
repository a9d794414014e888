package stream

import (
	"strings"

	grpcprom "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

type metrics struct {
	connected, unacked, services, instances prometheus.Gauge
	snapshots, deltas                       prometheus.Counter
	failures, rejections                    *prometheus.CounterVec
	changeToAck                             prometheus.Histogram
	calls                                   *grpcprom.ClientMetrics
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	with := promauto.With(registerer)
	m := &metrics{
		connected: with.NewGauge(prometheus.GaugeOpts{
			Name: "rollcall_watcher_connected", Help: "1 while a writer has welcomed this watcher's stream.",
		}),
		unacked: with.NewGauge(prometheus.GaugeOpts{
			Name: "rollcall_watcher_unacked", Help: "Snapshots and deltas that are sent and not yet acked.",
		}),
		services: with.NewGauge(prometheus.GaugeOpts{
			Name: "rollcall_watcher_services", Help: "Services as last sent to a writer, refused ones included.",
		}),
		instances: with.NewGauge(prometheus.GaugeOpts{
			Name: "rollcall_watcher_instances", Help: "Instances as last sent to a writer.",
		}),
		snapshots: with.NewCounter(prometheus.CounterOpts{
			Name: "rollcall_watcher_snapshots_total", Help: "Snapshots sent.",
		}),
		deltas: with.NewCounter(prometheus.CounterOpts{
			Name: "rollcall_watcher_deltas_total", Help: "Deltas sent.",
		}),
		failures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "rollcall_watcher_stream_failures_total", Help: "Streams that ended or could not be opened, by gRPC code.",
		}, []string{"code"}),
		rejections: with.NewCounterVec(prometheus.CounterOpts{
			Name: "rollcall_watcher_rejections_total", Help: "Rejections received from writers, by reason.",
		}, []string{"reason"}),
		changeToAck: with.NewHistogram(prometheus.HistogramOpts{
			Name: "rollcall_watcher_change_to_ack_seconds", Help: "Time from seeing the oldest change in a delta to the writer's ack.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 16),
		}),
	}
	m.calls = grpcprom.NewClientMetrics()
	if registerer != nil {
		registerer.MustRegister(m.calls)
	}
	// A series that starts at zero lets increase() see its first event.
	m.failures.WithLabelValues(codes.Unavailable.String())
	for reason := range rollcallv1.RejectionReason_name {
		m.rejections.WithLabelValues(reasonLabel(rollcallv1.RejectionReason(reason)))
	}
	return m
}

func registerRefusedWriters(registerer prometheus.Registerer, d *datacenters) {
	promauto.With(registerer).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "rollcall_watcher_refused_writers", Help: "Addresses in --writer that lead to another Consul datacenter than the cluster's.",
	}, func() float64 { return float64(d.refused()) })
}

func (m *metrics) countRejection(reason rollcallv1.RejectionReason) {
	m.rejections.WithLabelValues(reasonLabel(reason)).Inc()
}

func reasonLabel(reason rollcallv1.RejectionReason) string {
	name, known := strings.CutPrefix(reason.String(), "REJECTION_REASON_")
	if !known {
		return "unspecified"
	}
	return strings.ToLower(name)
}
