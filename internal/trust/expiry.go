package trust

import "github.com/prometheus/client_golang/prometheus"

var expiryDesc = prometheus.NewDesc("rollcall_certificate_expiry_timestamp_seconds",
	`When this process's certificate ("own") or the last authority in its CA bundle ("ca") expires. Absent without TLS.`,
	[]string{"certificate"}, nil)

// Describe implements prometheus.Collector.
func (k *keyring) Describe(descs chan<- *prometheus.Desc) { descs <- expiryDesc }

// Collect implements prometheus.Collector. A nil keyring has nothing to report.
func (k *keyring) Collect(metrics chan<- prometheus.Metric) {
	if k == nil {
		return
	}
	metrics <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, float64(k.pair.Get().Leaf.NotAfter.Unix()), "own")
	metrics <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, float64(k.authorities.Get().expiry.Unix()), "ca")
}
