package translate

import (
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

//nolint:misspell // The slips are the input.
func TestAMisspeltAnnotationIsWarnedOf(t *testing.T) {
	var scenarios []scenario
	for key, meant := range map[string]string{
		"consul.hashicorp.com/service-nmae":       annotationName,
		"consul.hashicorp.com/service-tag":        annotationTags,
		"consul.hashicorp.com/Service-Port":       annotationPort,
		"consul.hashicorp.com/sevice-weight":      annotationWeight,
		"consul.hashicorp.com/service_sync":       annotationSync,
		"consul.hashicorp.com/tags":               annotationTags,
		"consul.hashicorp.io/service-name":        annotationName,
		"consul.hashicorp.com/service-meta.team":  annotationMeta + "KEY",
		"consul.hashicorp.com/service-mtea-team":  annotationMeta + "KEY",
		"consul.hashicorp.com/service-metadata-a": annotationMeta + "KEY",
		"consul.hashicorp.com/per-port":           annotationPerPort,
		"rollcall/adress":                         annotationAddress,
		"rollcall/hostname-tags":                  annotationHostnameTag,
		"rollcall/port-tags-http":                 annotationPortTags + "PORT",
		"rollcall/port-tags":                      annotationPortTags + "PORT",
		"consul.hashicorp.com/port-tags.http":     annotationPortTags + "PORT",
		"rollcall/perport":                        annotationPerPort,
		"rollcall.io/per-port":                    annotationPerPort,
		"rollcall/service-name":                   annotationName,
	} {
		scenarios = append(scenarios, scenario{name: key, service: with(kube.Annotation(key, "x")), warnings: list("did you mean " + meant + "?")})
	}
	for _, key := range list("rollcall/colour", "consul.hashicorp.com/service-colour") {
		scenarios = append(scenarios, scenario{name: key, service: with(kube.Annotation(key, "x")), warnings: list("no effect; see")})
	}
	for _, key := range list("example.com/service-name", "service-name", "consul.hashicorp.com/connect-inject", "consul.hashicorp.com/connect-service-port",
		"consul.hashicorp.com/service-ignore", "consul.hashicorp.com/service-metrics-port", "consul.hashicorp.com/service-metrics-path") {
		scenarios = append(scenarios, scenario{name: key, service: with(kube.Annotation(key, "x"))})
	}
	optIn := with(kube.Annotation("consul.hashicorp.com/service-snyc", "true"))
	run(t, append(scenarios,
		scenario{name: "that would have selected it", options: func(o *Options) { o.DefaultSync = false }, service: optIn, skipped: true, warnings: list(annotationSync + "?")},
		scenario{name: "in a namespace of others", options: func(o *Options) { o.DenyNamespaces = list("shop") }, service: optIn, skipped: true},
	))
}

func TestANameThatDNSCannotFindIsRegisteredWithAWarning(t *testing.T) {
	named := func(name string, warnings ...string) scenario {
		return scenario{name: name, service: with(kube.Annotation(annotationName, name)), objects: objects(slice(kube.Ready(pod1))),
			want: list("198.18.0.1:8080"), warnings: warnings}
	}
	run(t, []scenario{
		named("Web_2-a"), named(strings.Repeat("x", 63)),
		named("web.v2", "a dot"), named(strings.Repeat("x", 75), "75 bytes"), named("my web", `" "`), named("wéb", `"é"`),
		{name: "by the flags", options: func(o *Options) { o.Prefix, o.NamespaceSuffix = strings.Repeat("x", 56), true }, warnings: list("64 bytes")},
		{name: "per port", service: with(kube.Annotation(annotationName, strings.Repeat("x", 60)), kube.Annotation(annotationPerPort, "true")), warnings: list("65 bytes")},
	})
}
