package consul

import (
	"fmt"
	"net/url"
	"strings"
)

// maxFilterBytes keeps a URL short enough for any proxy.
const maxFilterBytes = 2000

// FieldIsAny is a filter, in Consul's own language, for a field that equals one of some texts in any letter case.
// Each text is spelt so that neither that language nor a regular expression can misread it.
func FieldIsAny(field string, texts ...string) string {
	var pattern strings.Builder
	for i, text := range texts {
		if i > 0 {
			pattern.WriteByte('|')
		}
		for _, r := range text {
			if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' {
				pattern.WriteRune(r)
			} else {
				fmt.Fprintf(&pattern, `\x{%x}`, r)
			}
		}
	}
	return field + " matches `(?i)^(?:" + pattern.String() + ")$`"
}

func filterParams(filter string) url.Values {
	if filter == "" {
		return nil
	}
	return url.Values{"filter": {filter}}
}

// unlessLong drops a filter that is too long to send. It suits a filter that only saves work.
func unlessLong(filter string) string {
	if len(filter) > maxFilterBytes {
		return ""
	}
	return filter
}
