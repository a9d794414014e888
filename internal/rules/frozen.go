package rules

import "strings"

// FrozenNamespaces is the capability of a writer that understands the refusal of a whole
// namespace in a snapshot.
const FrozenNamespaces = "frozen-namespaces"

// everyService takes the place of a Service's name.
const everyService = "/*"

// WholeNamespace returns what stands, among "namespace/name"s, for every Service of a namespace.
func WholeNamespace(namespace string) string { return namespace + everyService }

// CutWholeNamespace is the reverse of WholeNamespace. ok is false for anything else.
func CutWholeNamespace(service string) (namespace string, ok bool) {
	namespace, ok = strings.CutSuffix(service, everyService)
	return namespace, ok && dnsLabel.MatchString(namespace)
}

// IsWholeNamespace reports whether CutWholeNamespace would succeed.
func IsWholeNamespace(service string) bool {
	_, ok := CutWholeNamespace(service)
	return ok
}
