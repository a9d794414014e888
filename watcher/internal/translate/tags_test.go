package translate

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

func TestPortTags(t *testing.T) {
	for _, c := range []struct {
		perPort, port, value string
		want                 map[string][]string
		warnings             []string
	}{
		{perPort: "true", port: "grpc", value: `h2c, a\,b`, want: map[string][]string{"grpc": list("k8s", "h2c", "a,b", "eu")}},
		{perPort: "true", port: "grpc", value: "h2c\r\na, b\n", want: map[string][]string{"grpc": list("k8s", "h2c", "a", "b", "eu")}},
		{perPort: "true", port: "GRPC", value: " ", want: map[string][]string{"grpc": list("k8s", "eu")}},
		{perPort: "true", port: "grpc", value: "\xff", want: map[string][]string{"grpc": list("k8s", "eu")}, warnings: list("port-tags.grpc: tag")},
		{perPort: "true", port: "admin", warnings: list(`a port named "admin"`)},
		{perPort: "true", port: "", warnings: list(`a port named ""`)},
		{perPort: "false", port: "grpc", warnings: list("lacks the annotation " + annotationPerPort)},
		{perPort: "false", port: "admin", warnings: list(`lacks a port named "admin", and the annotation ` + annotationPerPort)},
		{perPort: "yes", port: "grpc", warnings: list(`not "true" or "false"`, "lacks the annotation")},
	} {
		result := scenario{options: func(o *Options) { o.ExtraTags = list("eu") }, service: with(twoPorts, kube.Annotation(annotationTags, "main"),
			kube.Annotation(annotationPerPort, c.perPort), kube.Annotation(annotationPortTags+c.port, c.value))}.translate(t)
		definition := result.Update.GetDefinition()
		var got map[string][]string
		for port, tags := range definition.GetPortTags() {
			got = map[string][]string{port: tags.GetTags()}
		}
		if diff := cmp.Diff(c.want, got); diff != "" || len(definition.GetPortTags()) != len(c.want) {
			t.Errorf("%+v (-want +got):\n%s", c, diff)
		}
		if !slices.Equal(definition.GetTags(), list("k8s", "main", "eu")) || !slices.EqualFunc(result.Warnings, c.warnings, strings.Contains) {
			t.Errorf("%+v: the Service's tags are %q, and the warnings %q", c, definition.GetTags(), result.Warnings)
		}
	}
}

func TestPortTagsInTwoSpellingsDrawAWarning(t *testing.T) {
	result := scenario{service: with(twoPorts, kube.Annotation(annotationPerPort, "true"),
		kube.Annotation(annotationPortTags+"GRPC", "upper"), kube.Annotation(annotationPortTags+"grpc", "lower"))}.translate(t)
	tags := result.Update.GetDefinition().GetPortTags()["grpc"].GetTags()
	if !slices.Equal(tags, list("k8s", "upper")) || !slices.EqualFunc(result.Warnings, list("port-tags.grpc has no effect"), strings.Contains) {
		t.Errorf("the port's tags are %q, and the warnings %q", tags, result.Warnings)
	}
}

// A message that is too large would end the stream of the whole cluster.
func TestPortTagsFitOneMessage(t *testing.T) {
	s := scenario{service: with(kube.Annotation(annotationPerPort, "true"), func(s *corev1.Service) {
		for i := range 200 {
			name := fmt.Sprint("p", i)
			s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{Name: name, Port: int32(1000 + i)})
			s.Annotations[annotationPortTags+name] = ""
		}
	})}
	s.options = func(o *Options) {
		for i := range 31 {
			o.ExtraTags = append(o.ExtraTags, fmt.Sprintf("%01024d", i))
		}
	}
	result := s.translate(t)
	if size := proto.Size(result.Update); size > rules.MaxMessageBytes || !strings.Contains(strings.Join(result.Warnings, "\n"), "at most 64 ports") {
		t.Errorf("%d bytes, and the warnings %q", size, result.Warnings)
	}
}

func TestHostnameTags(t *testing.T) {
	for name, c := range map[string]struct {
		service           []kube.ServiceOption
		want              []string
		decision, warning string
	}{
		"off":    {want: list("", "")},
		"on":     {service: with(kube.Annotation(annotationHostnameTag, " True")), want: list("web-0", ""), decision: "hostname-tag: 1; an endpoint has a host name only if"},
		"bad":    {service: with(kube.Annotation(annotationHostnameTag, "yes")), want: list("", ""), warning: `is "yes"`},
		"shared": {service: with(kube.Annotation(annotationHostnameTag, "true"), kube.LoadBalancer("203.0.113.1")), want: list(""), warning: "rollcall/address to endpoints"},
	} {
		named := kube.Ready(pod1)
		named.Hostname = new("web-0")
		result := scenario{service: c.service, objects: objects(slice(named, kube.Ready(pod2)))}.translate(t)
		var got []string
		for _, e := range result.Instances() {
			got = append(got, e.GetHostnameTag())
		}
		warnings := strings.Join(result.Warnings, "\n")
		if !slices.Equal(got, c.want) || !strings.Contains(strings.Join(result.Decisions, "\n"), c.decision) ||
			!strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%s: tags %q, decisions %q, warnings %q", name, got, result.Decisions, warnings)
		}
	}
}
