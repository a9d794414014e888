package release

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall/rollcall/internal/testbed/stack"
)

const chartPath = "deploy/helm/rollcall"

// schema is the part of JSON Schema that names values and their choices.
type schema struct {
	Ref                     string `json:"$ref"`
	Type                    any
	Enum                    []any
	Items                   *schema
	AnyOf                   []*schema
	Properties, Definitions map[string]*schema
}

// chartSurface has the values that a chart's schema allows, and their defaults.
func chartSurface(t *testing.T, chart string) (found surface) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(chart, "values.schema.json"))
	check(t, err)
	var root schema
	check(t, json.Unmarshal(text, &root))
	found.addSchema("", &root, root.Definitions)

	text, err = os.ReadFile(filepath.Join(chart, "values.yaml"))
	check(t, err)
	var defaults map[string]any
	check(t, yaml.Unmarshal(text, &defaults))
	found.addDefaults("", defaults)
	return found
}

func (s *surface) addSchema(path string, node *schema, definitions map[string]*schema) {
	if node.Ref != "" {
		node = definitions[strings.TrimPrefix(node.Ref, "#/definitions/")]
	}
	switch types := node.Type.(type) {
	case string:
		s.addf("%s takes the type %s", path, types)
	case []any:
		for _, name := range types {
			s.addf("%s takes the type %s", path, name)
		}
	}
	for _, choice := range node.Enum {
		s.addf("%s accepts %#v", path, choice)
	}
	for _, alternative := range node.AnyOf {
		s.addSchema(path, alternative, definitions)
	}
	if node.Items != nil {
		s.addSchema(path+"[]", node.Items, definitions)
	}
	for name, property := range node.Properties {
		s.addf("%s.%s is a value", path, name)
		s.addSchema(path+"."+name, property, definitions)
	}
}

func (s *surface) addDefaults(path string, values map[string]any) {
	for name, value := range values {
		if nested, ok := value.(map[string]any); ok {
			s.addDefaults(path+"."+name, nested)
		} else {
			s.addf("%s.%s defaults to %#v", path, name, value)
		}
	}
}

func TestChartValuesAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, current *version) {
		expectKept(t, chartSurface(t, filepath.Join(released.dir, chartPath)), chartSurface(t, filepath.Join(current.dir, chartPath)))
	})
}

// A narrower pattern, a new required value or a new check in a template takes no value away, yet stops an upgrade.
func TestTheChartRendersAReleasesValuesFiles(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, current *version) {
		helm, err := stack.Tool(t.Context(), "helm")
		check(t, err)
		defaults := filepath.Join(released.dir, chartPath, "values.yaml")
		render := func(flags ...string) {
			t.Helper()
			_, err := outputIn(current.dir, helm, append([]string{"template", "rollcall", chartPath, "--values", defaults}, flags...)...)
			check(t, err)
		}
		render()
		render("--values", filepath.Join(released.dir, chartPath, "values-short-lived.yaml"), "--set", "watcher.writers={writer.example.com:7400}")
		for _, mode := range []string{"sync-catalog", "watcher", "writer"} {
			render("--values", filepath.Join(released.dir, "deploy/manifests/values", mode+".yaml"))
		}
	})
}

func TestTheChartCheckFindsWhatIsLost(t *testing.T) {
	t.Parallel()
	before := writeFiles(t, map[string]string{
		"values.yaml": "log: {level: info}\nport: 1",
		"values.schema.json": `{
			"properties": {"log": {"properties": {"level": {"enum": ["info", "warn"]}}}, "port": {"type": "integer"},
				"rules": {"items": {"$ref": "#/definitions/rule"}}},
			"definitions": {"rule": {"properties": {"match": {}, "limit": {"type": "integer"}}}}}`,
	})
	after := writeFiles(t, map[string]string{
		"values.yaml": "log: {level: debug}\nport: 1\nadded: true",
		"values.schema.json": `{
			"properties": {"log": {"properties": {"level": {"enum": ["info", "debug"]}}}, "port": {"type": ["integer", "string"]},
				"rules": {"items": {"properties": {"limit": {"type": "string"}}}}, "added": {}}}`,
	})
	expectMissing(t, chartSurface(t, before), chartSurface(t, after),
		`.log.level accepts "warn"`, `.log.level defaults to "info"`, ".rules[].limit takes the type integer", ".rules[].match is a value")
}
