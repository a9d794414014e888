package translate

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
)

func extras(o *Options) {
	o.ExtraTags = list(" eu\n", "traefik.enable=true", "eu", "k8s", "")
	o.ExtraMeta = map[string]string{" region": "eu ", "port-http": "1"}
	o.DefaultWeight = 10
}

func TestAnAnnotationWinsOverTheClustersExtras(t *testing.T) {
	type definition = rollcallv1.Definition
	for _, c := range []struct {
		key, value string
		change     func(*definition)
		warning    string
	}{
		{key: "unrelated", change: func(*definition) {}},
		{key: annotationTags, value: "v1,eu", change: func(d *definition) { d.Tags = list("k8s", "v1", "eu", "traefik.enable=true") }},
		{key: annotationTags, value: "traefik.enable=false", change: func(d *definition) { d.Tags = list("k8s", "traefik.enable=false", "eu") }},
		{key: annotationTags, value: "traefik.Enable=false", change: func(d *definition) { d.Tags = list("k8s", "traefik.Enable=false", "eu") }},
		{key: annotationTags, value: "traefik.enable = false", change: func(d *definition) { d.Tags = list("k8s", "traefik.enable = false", "eu") }},
		{key: annotationTags, value: "traefik.enabled=x,eu=1", change: func(d *definition) { d.Tags = slices.Insert(d.Tags, 1, "traefik.enabled=x", "eu=1") }},
		{key: annotationMeta + "region", value: "", change: func(d *definition) { d.Meta["region"] = "" }},
		{key: annotationWeight, value: "1", change: func(d *definition) { d.Weight = 1 }},
		{key: annotationWeight, value: "heavy", change: func(*definition) {}, warning: "the weight is 10"},
	} {
		want := &definition{ConsulName: "web", Tags: list("k8s", "eu", "traefik.enable=true"), Meta: map[string]string{"port-http": "80", "region": "eu"}, Weight: 10}
		c.change(want)
		result := scenario{options: extras, service: with(kube.Annotation(c.key, c.value))}.translate(t)
		if diff := cmp.Diff(want, result.Update.GetDefinition(), protocmp.Transform()); diff != "" {
			t.Errorf("%s=%q (-want +got):\n%s", c.key, c.value, diff)
		}
		if got := strings.Join(result.Warnings, "\n"); !strings.Contains(got, c.warning) || c.warning == "" && got != "" {
			t.Errorf("%s=%q warns %q, want %q", c.key, c.value, got, c.warning)
		}
	}
}

func TestExtrasAreLeftOutFirstAtTheLimits(t *testing.T) {
	s := scenario{options: extras, service: with(kube.Annotation(annotationTags, strings.Repeat("own,", 255)))}
	for i := range rules.MaxMetaPairs - 1 {
		s.service = append(s.service, kube.Annotation(fmt.Sprint(annotationMeta, "z", i), "own"))
	}
	result := s.translate(t)
	d := result.Update.GetDefinition()
	if len(d.GetMeta()) != rules.MaxMetaPairs || d.GetMeta()["region"] != "" || len(d.GetTags()) != 256 || slices.Contains(d.GetTags(), "eu") {
		t.Errorf("the definition is %v", d)
	}
	if !slices.EqualFunc(result.Warnings, list(`--extra-meta is left out from the key "region"`, "left out of --extra-tag"), strings.Contains) {
		t.Errorf("the warnings are %q", result.Warnings)
	}
}
