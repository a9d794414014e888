package model

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// filter judges a row by its fields, which are keyed as a filter spells them.
type filter func(fields map[string]string) bool

var (
	comparisonTerm = regexp.MustCompile(`^(\S+) ([=!]=) "([^"\\]*)"$`)
	matchTerm      = regexp.MustCompile("^(\\S+) matches `([^`]*)`$")
	absenceTerm    = regexp.MustCompile(`^("[^"\\]*") not in (\S+)$`)
)

// parseFilter knows only the terms above, joined by "or".
func parseFilter(r *http.Request) (_ filter, known bool) {
	text := r.URL.Query().Get("filter")
	if text == "" {
		return func(map[string]string) bool { return true }, true
	}
	var terms []filter
	for part := range strings.SplitSeq(text, " or ") {
		term := parseTerm(part)
		if term == nil {
			return nil, false
		}
		terms = append(terms, term)
	}
	return func(fields map[string]string) bool {
		return slices.ContainsFunc(terms, func(term filter) bool { return term(fields) })
	}, true
}

// parseTerm returns nil for a term that it does not know.
func parseTerm(text string) filter {
	if parts := comparisonTerm.FindStringSubmatch(text); parts != nil {
		return func(fields map[string]string) bool { return (fields[parts[1]] == parts[3]) == (parts[2] == "==") }
	}
	if parts := absenceTerm.FindStringSubmatch(text); parts != nil {
		return func(fields map[string]string) bool {
			_, present := fields[parts[2]+"["+parts[1]+"]"]
			return !present
		}
	}
	if parts := matchTerm.FindStringSubmatch(text); parts != nil {
		if pattern, err := regexp.Compile(parts[2]); err == nil {
			return func(fields map[string]string) bool { return pattern.MatchString(fields[parts[1]]) }
		}
	}
	return nil
}
