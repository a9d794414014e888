// Package logonce keeps a fault that lasts from filling the log.
package logonce

import (
	"cmp"
	"regexp"
)

// defaultLimit is enough for the ways in which one connection can fail.
const defaultLimit = 16

var digits = regexp.MustCompile(`[0-9]+`)

// Causes remembers what has been logged since things last worked. The zero value
// is ready to use. It is not safe for concurrent use.
type Causes struct {
	// Limit bounds memory in an outage whose errors all differ. When that many
	// causes are known, the next one starts afresh. Zero means 16. With 1, a
	// cause is new whenever it differs from the one before.
	Limit int

	seen map[string]struct{}
}

// First notes a cause, and reports whether it is new and so should be logged.
func (c *Causes) First(cause string) bool {
	if _, seen := c.seen[cause]; seen {
		return false
	}
	if c.seen == nil || len(c.seen) >= cmp.Or(c.Limit, defaultLimit) {
		c.seen = map[string]struct{}{}
	}
	c.seen[cause] = struct{}{}
	return true
}

// Any reports whether a cause has been noted since the last Reset.
func (c *Causes) Any() bool { return len(c.seen) > 0 }

// Len returns how many causes are remembered.
func (c *Causes) Len() int { return len(c.seen) }

// Reset forgets all causes. Call it when things work again.
func (c *Causes) Reset() { c.seen = nil }

// Of returns a cause that is equal for errors that differ only in ports, times and counts.
func Of(err error) string { return OfText(err.Error()) }

// OfText is like Of, for an error that arrived as text.
func OfText(text string) string { return digits.ReplaceAllString(text, "") }
