package rules

import "strings"

// MaxVersionBytes is how much a writer keeps of a watcher's version.
const MaxVersionBytes = 64

// Clip returns at most the first bytes of a text, as valid UTF-8 that shares no memory with it.
func Clip(text string, bytes int) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), bytes)], ""))
}
