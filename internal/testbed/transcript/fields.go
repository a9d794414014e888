package transcript

import (
	"fmt"
	"slices"
	"strings"
)

// fields describes something in words of the forms NAME=VALUE and +NAME.
type fields []string

func (f *fields) value(name, value string) {
	if value != "" {
		*f = append(*f, name+"="+value)
	}
}

func (f *fields) count(name string, count uint32) {
	if count > 0 {
		f.value(name, fmt.Sprint(count))
	}
}

func (f *fields) flag(name string, set bool) {
	if set {
		*f = append(*f, "+"+name)
	}
}

func (f fields) String() string { return strings.Join(f, " ") }

// changedFrom returns the words that are new, then -NAME for each field that is gone.
func (f fields) changedFrom(before fields) string {
	changes := slices.DeleteFunc(slices.Clone(f), func(word string) bool { return slices.Contains(before, word) })
	for _, old := range before {
		if !slices.ContainsFunc(f, func(word string) bool { return fieldName(word) == fieldName(old) }) {
			changes = append(changes, "-"+fieldName(old))
		}
	}
	return changes.String()
}

func fieldName(word string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(word, "+"), "=")
	return name
}

// join leaves out empty parts.
func join(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

func enumText(value fmt.Stringer, prefix string) string {
	return strings.ToLower(strings.TrimPrefix(value.String(), prefix))
}

func serviceText(service string) string { return strings.TrimPrefix(service, namespace+"/") }
