package rules

import "strings"

// MaxVersionBytes is how much a writer keeps of a watcher's version.
const MaxVersionBytes = 64

// MaxErrorBytes bounds the text of an error in a message.
const MaxErrorBytes = 1024

// ErrorText returns an error as a message can carry it. An error may quote the page of a
// proxy, and a string that is too long or not UTF-8 would fail the whole message.
func ErrorText(err error) string { return Clip(err.Error(), MaxErrorBytes) }

// Clip returns at most the first bytes of a text, as valid UTF-8 that shares no memory with it.
func Clip(text string, bytes int) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), bytes)], ""))
}
