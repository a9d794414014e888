package translate

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/rules"
)

// cleanExtraTags refuses what no instance could have, so that no Service has to warn of it.
func cleanExtraTags(syncTag string, tags []string) (clean []string, err error) {
	for _, tag := range tags {
		tag = strings.TrimSpace(tag)
		if !isPlainText(tag) {
			return nil, fmt.Errorf("--extra-tag %.40q is not plain text", tag)
		}
		if tag != "" && !slices.Contains(clean, tag) {
			clean = append(clean, tag)
		}
	}
	if len(clean) == 0 {
		return nil, nil
	}
	if _, omitted := rules.Tags(append([]string{syncTag}, clean...)); omitted != nil {
		return nil, fmt.Errorf("--extra-tag: %w", omitted[0])
	}
	return clean, nil
}

func cleanExtraMeta(meta map[string]string) (map[string]string, error) {
	if len(meta) == 0 {
		return nil, nil
	}
	clean := make(map[string]string, len(meta))
	for _, key := range slices.Sorted(maps.Keys(meta)) {
		value := strings.TrimSpace(meta[key])
		if !isPlainText(value) {
			return nil, fmt.Errorf("--extra-meta: the value of %.140q is not plain text", key)
		}
		clean[strings.TrimSpace(key)] = value
	}
	if _, omitted := rules.Meta(clean); omitted != nil {
		return nil, fmt.Errorf("--extra-meta: %w", omitted[0])
	}
	return clean, nil
}

func isPlainText(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// withExtraTags appends the cluster's tags to a Service's own. Routers read KEY=VALUE
// as a setting, so an extra tag gives way to an own tag with the same key.
func (t *translation) withExtraTags(own []string) []string {
	tags := slices.Clone(own)
	for _, extra := range t.ExtraTags {
		overrides := func(tag string) bool { return tag == extra || sameSetting(tag, extra) }
		if !slices.ContainsFunc(own, overrides) {
			tags = append(tags, extra)
		}
	}
	tags, omitted := rules.Tags(tags)
	for _, err := range omitted {
		t.warn("left out of --extra-tag: %v", err)
	}
	return tags
}

// sameSetting reports whether two tags are KEY=VALUE with one key. Traefik ignores a key's letter case.
func sameSetting(a, b string) bool {
	keyA, _, isSettingA := strings.Cut(a, "=")
	keyB, _, isSettingB := strings.Cut(b, "=")
	return isSettingA && isSettingB && strings.EqualFold(strings.TrimSpace(keyA), strings.TrimSpace(keyB))
}

// addExtraMeta gives the cluster's pairs the room that the Service's own have left.
func (t *translation) addExtraMeta(meta map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(t.ExtraMeta)) {
		switch _, taken := meta[key]; {
		case taken:
		case len(meta) < rules.MaxMetaPairs:
			meta[key] = t.ExtraMeta[key]
		default:
			t.warn("--extra-meta is left out from the key %q on: with the ports and the annotations %s*, it may make %d pairs in all",
				key, annotationMeta, rules.MaxMetaPairs)
			return
		}
	}
}
