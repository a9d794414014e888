package desired

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/catalog"
)

func (l Limits) nameProblem(service, name string) (Problem, bool) {
	if err := rules.ConsulName(name); err != nil {
		return Problem{Reason: rollcallv1.RejectionReason_REJECTION_REASON_REFUSED, Message: err.Error()}, true
	}
	if namespace := rules.NamespaceOf(service); l.AllowsName != nil && !l.AllowsName(namespace, name) {
		return Problem{
			Reason:  rollcallv1.RejectionReason_REJECTION_REASON_POLICY,
			Message: fmt.Sprintf("the writer's policy does not let cluster %q register the name %q from namespace %q", l.Cluster, name, namespace),
		}, true
	}
	return Problem{}, false
}

// deniedTags are the tags that the policy has taken from one Service.
type deniedTags struct {
	shared    []string
	hostnames map[rules.Identity]string
}

// takeFromShared removes the denied tags in place, so nothing else may refer to shared's lists yet.
func (d *deniedTags) takeFromShared(limits Limits, shared *catalog.Shared) {
	d.shared = nil
	if limits.DeniesTag == nil {
		return
	}
	take := func(tag string) bool {
		denied := limits.DeniesTag(tag)
		if denied {
			d.shared = append(d.shared, tag)
		}
		return denied
	}
	shared.Tags = slices.DeleteFunc(shared.Tags, take)
	for port, tags := range shared.PortTags {
		shared.PortTags[port] = slices.DeleteFunc(tags, take)
	}
}

// takeFromEndpoint returns the endpoint, or a copy without its host name tag.
func (d *deniedTags) takeFromEndpoint(limits Limits, identity rules.Identity, endpoint *rollcallv1.Endpoint) *rollcallv1.Endpoint {
	delete(d.hostnames, identity)
	tag := endpoint.GetHostnameTag()
	if tag == "" || limits.DeniesTag == nil || !limits.DeniesTag(tag) {
		return endpoint
	}
	if d.hostnames == nil {
		d.hostnames = map[rules.Identity]string{}
	}
	d.hostnames[identity] = fmt.Sprintf("%.*s", quotedTagLength, tag)
	endpoint = proto.CloneOf(endpoint)
	endpoint.HostnameTag = ""
	return endpoint
}

// A problem names few tags, and only the start of each.
const quotedTags, quotedTagLength = 4, 80

// problems has one problem if any tag was taken.
func (d *deniedTags) problems() []Problem {
	if len(d.shared)+len(d.hostnames) == 0 {
		return nil
	}
	tags := slices.AppendSeq(slices.Clone(d.shared), maps.Values(d.hostnames))
	slices.Sort(tags)
	tags = slices.Compact(tags)
	list := fmt.Sprintf("%.*q", quotedTagLength, tags[:min(len(tags), quotedTags)])
	if len(tags) > quotedTags {
		list += fmt.Sprintf(" and %d more", len(tags)-quotedTags)
	}
	return []Problem{{Reason: rollcallv1.RejectionReason_REJECTION_REASON_TAG_DENIED, Message: "left out: denyTags in the writer's policy forbids the tags " + list}}
}
