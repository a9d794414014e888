package stream

import (
	"slices"

	"google.golang.org/protobuf/proto"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
)

// usesOwnTags reports whether a port or an endpoint has tags of its own.
func usesOwnTags(update *rollcallv1.ServiceUpdate) bool {
	return len(update.GetDefinition().GetPortTags()) > 0 ||
		slices.ContainsFunc(update.GetEndpoints(), func(e *rollcallv1.Endpoint) bool { return e.GetHostnameTag() != "" })
}

// withoutOwnTags does not modify its argument.
func withoutOwnTags(update *rollcallv1.ServiceUpdate) *rollcallv1.ServiceUpdate {
	if !usesOwnTags(update) {
		return update
	}
	update = proto.CloneOf(update)
	if definition := update.GetDefinition(); definition != nil {
		definition.PortTags = nil
	}
	for _, e := range update.GetEndpoints() {
		e.HostnameTag = ""
	}
	return update
}

const lackOfOwnTags = "the writer has no tags per port or per host name, so all instances of a Service get the same tags"

// warnOfOwnTags warns once for each writer that lacks them, when a Service first has any.
func (s *session) warnOfOwnTags(update *rollcallv1.ServiceUpdate) {
	if !s.features.ownTags && usesOwnTags(update) && s.writer.lacking.First(rules.OwnTags) {
		s.log.Warn(lackOfOwnTags, "writer", s.writer.address, "service", update.GetService(), "cure", "upgrade the writer")
	}
}
