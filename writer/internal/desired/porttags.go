package desired

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
)

// portTagsOf returns the tags that Consul can hold, by port name, and why the others were left out.
func portTagsOf(definition *rollcallv1.Definition) (kept map[string][]string, omitted []error) {
	given := definition.GetPortTags()
	if len(given) == 0 {
		return nil, nil
	}
	kept = map[string][]string{}
	for _, port := range slices.Sorted(maps.Keys(given)) {
		switch {
		case port == "":
			omitted = append(omitted, errors.New("port_tags has an empty port name"))
		case len(kept) == rules.MaxTaggedPorts:
			return kept, append(omitted, fmt.Errorf("port_tags from port %.80q on is past the limit of %d ports", port, rules.MaxTaggedPorts))
		default:
			tags, bad := rules.Tags(given[port].GetTags())
			kept[port], omitted = tags, append(omitted, bad...)
		}
	}
	return kept, omitted
}
