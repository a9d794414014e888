package trust

import "github.com/prometheus/client_golang/prometheus"

var expiryDesc = prometheus.NewDesc("rollcall_certificate_expiry_timestamp_seconds",
	`When this process's certificate ("own") or the last authority in its CA bundle ("ca") expires. Absent without TLS.`,
	[]string{"certificate"}, nil)

// Describe implements prometheus.Collector.
func (f *tlsFiles) Describe(descs chan<- *prometheus.Desc) { descs <- expiryDesc }

// Collect implements prometheus.Collector. Without TLS, f is nil and reports nothing.
func (f *tlsFiles) Collect(metrics chan<- prometheus.Metric) {
	if f == nil {
		return
	}
	metrics <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, float64(f.pair.Get().Leaf.NotAfter.Unix()), "own")
	metrics <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, float64(f.authorities.Get().expiry.Unix()), "ca")
}
