package watcher

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/rules"
)

// Settings returns the options as the flags of `rollcall watcher`: each name
// without dashes, and a value that the flag accepts.
func Settings(o Options) map[string]string {
	return map[string]string{
		"k8s-default-sync":           strconv.FormatBool(o.DefaultSync),
		"allow-k8s-namespace":        strings.Join(o.AllowNamespaces, ","),
		"deny-k8s-namespace":         strings.Join(o.DenyNamespaces, ","),
		"k8s-source-namespace":       o.SourceNamespace,
		"sync-clusterip-services":    strconv.FormatBool(o.SyncClusterIP),
		"sync-lb-services-endpoints": strconv.FormatBool(o.LoadBalancerEndpoints),
		"node-port-sync-type":        o.NodePortSync,
		"enable-ingress":             strconv.FormatBool(o.Ingress),
		"enable-gateway":             strconv.FormatBool(o.Gateway),
		"loadBalancer-ips":           strconv.FormatBool(o.IngressIPs),
		"ip-family":                  o.IPFamily,
		"consul-k8s-tag":             o.Tag,
		"consul-service-prefix":      o.Prefix,
		"add-k8s-namespace-suffix":   strconv.FormatBool(o.NamespaceSuffix),
		"extra-tag":                  rules.JoinList(o.ExtraTags),
		"extra-meta":                 rules.JoinList(pairsOf(o.ExtraMeta)),
		"default-weight":             strconv.Itoa(int(max(o.DefaultWeight, 1))),
		"import":                     strconv.FormatBool(o.Import),
		"readiness-gates":            strconv.FormatBool(o.ReadinessGates),
		"import-cidr":                strings.Join(o.ImportCIDRs, ","),
	}
}

func pairsOf(meta map[string]string) (pairs []string) {
	for _, key := range slices.Sorted(maps.Keys(meta)) {
		pairs = append(pairs, key+"="+meta[key])
	}
	return pairs
}

// helloSettings returns nil if the settings are too large for a Hello. With only
// some of them, `explain` would be sure of a wrong answer.
func (c Config) helloSettings() map[string]string {
	settings, size := Settings(c.Options), 0
	if c.NodeName != "" {
		settings["consul-node-name"] = c.NodeName
	}
	if c.NodeCapacity != 0 {
		settings["node-capacity"] = strconv.FormatUint(uint64(c.NodeCapacity), 10)
	}
	for name, value := range settings {
		size += len(name) + len(value)
	}
	if size > rules.MaxSettingsBytes {
		return nil
	}
	return settings
}

func (c Config) warnOfOmittedSettings() {
	if c.helloSettings() == nil {
		c.Logger.Warn("the selection and naming flags are too long to tell the writer; syncing is not affected",
			"limit", rules.MaxSettingsBytes, "cure", "give `rollcall explain` these flags yourself")
	}
}
