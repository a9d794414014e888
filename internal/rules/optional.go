package rules

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Limits on the optional parts of an instance.
const (
	MaxWeight         = 65535
	MaxMetaValueBytes = 512
	// MaxMetaPairs is Consul's 64 less the four rollcall-* and six external-* keys.
	MaxMetaPairs = 54
	// MaxTaggedPorts keeps a definition, with full tags on each port, within one message.
	MaxTaggedPorts = 64

	maxTags      = 256
	maxTagBytes  = 1024
	maxTagsBytes = 32 << 10
)

var metaKey = regexp.MustCompile(`^[A-Za-z0-9_-]{1,128}$`)

// MetaPair checks one pair of a Service's own meta.
func MetaPair(key, value string) error {
	if !metaKey.MatchString(key) {
		return fmt.Errorf("meta key %.140q must be 1 to 128 letters, digits, dashes and underscores", key)
	}
	for _, prefix := range []string{"consul-", "rollcall-", "external-"} {
		if strings.HasPrefix(strings.ToLower(key), prefix) {
			return fmt.Errorf("meta key %q has the reserved prefix %q", key, prefix)
		}
	}
	if len(value) > MaxMetaValueBytes {
		return fmt.Errorf("meta %q has a value of %d bytes; the limit is %d", key, len(value), MaxMetaValueBytes)
	}
	return nil
}

// Meta returns the pairs that Consul can hold, and why the others were left
// out. Past the limit, the keys that sort first stay.
func Meta(meta map[string]string) (kept map[string]string, omitted []error) {
	kept = make(map[string]string, min(len(meta), MaxMetaPairs))
	var excess []string
	for _, key := range slices.Sorted(maps.Keys(meta)) {
		switch err := MetaPair(key, meta[key]); {
		case err != nil:
			omitted = append(omitted, err)
		case len(kept) == MaxMetaPairs:
			excess = append(excess, key)
		default:
			kept[key] = meta[key]
		}
	}
	if len(excess) > 0 {
		omitted = append(omitted, fmt.Errorf("%d meta pairs, from key %q on, are past the limit of %d", len(excess), excess[0], MaxMetaPairs))
	}
	return kept, omitted
}

// Tags returns the tags that fit a transaction, in order, and why the others
// were left out.
func Tags(tags []string) (kept []string, omitted []error) {
	size := 0
	for i, tag := range tags {
		if tag == "" || len(tag) > maxTagBytes {
			omitted = append(omitted, fmt.Errorf("tag %.40q must have 1 to %d bytes", tag, maxTagBytes))
			continue
		}
		size += len(tag)
		if len(kept) == maxTags || size > maxTagsBytes {
			return kept, append(omitted, fmt.Errorf("%d tags, from %.40q on, are past the limit of %d tags and %d bytes",
				len(tags)-i, tag, maxTags, maxTagsBytes))
		}
		kept = append(kept, tag)
	}
	return kept, omitted
}

// WithTag returns tags that end in one more, unless that is empty or among them. It
// does not modify its argument, and may return it.
func WithTag(tags []string, tag string) []string {
	if tag == "" || slices.Contains(tags, tag) {
		return tags
	}
	return append(slices.Clip(tags), tag)
}
