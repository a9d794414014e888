package policy

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// clusterVariable stands for the cluster's ID in a pattern.
const clusterVariable = "$cluster"

// pattern matches names in any letter case, as Consul does. It is in lower case,
// and "*" stands for any text.
type pattern string

func (p *pattern) UnmarshalYAML(node *yaml.Node) error {
	text := word(node)
	if text == "" || strings.ContainsAny(strings.ReplaceAll(text, clusterVariable, ""), "?[]{}^$|\\, ") {
		return invalid(node, fmt.Sprintf(`one name, in which only "*" and %q are special`, clusterVariable))
	}
	*p = pattern(text)
	return nil
}

// glob is the text of a pattern before, between and after its stars.
type glob []string

func (p pattern) expand(clusterID string) glob {
	return strings.Split(strings.ReplaceAll(string(p), clusterVariable, clusterID), "*")
}

func (g glob) matches(name string) bool {
	rest, ok := strings.CutPrefix(strings.ToLower(name), g[0])
	if len(g) == 1 {
		return ok && rest == ""
	}
	for i := 1; ok && i < len(g)-1; i++ {
		_, rest, ok = strings.Cut(rest, g[i])
	}
	return ok && strings.HasSuffix(rest, g[len(g)-1])
}

type patterns []pattern

// matcher reports whether any of the patterns matches a name of a cluster.
func (ps patterns) matcher(clusterID string) func(name string) bool {
	globs := make([]glob, len(ps))
	for i, p := range ps {
		globs[i] = p.expand(clusterID)
	}
	return func(name string) bool {
		return slices.ContainsFunc(globs, func(g glob) bool { return g.matches(name) })
	}
}
