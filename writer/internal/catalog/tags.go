package catalog

import "github.com/rollcall/rollcall/internal/rules"

// tags returns the tags of the instance's port, or else of its Service, and then its
// host name tag. The result may be shared with other instances.
func (w *Wanted) tags() []string {
	tags, own := w.Shared.PortTags[w.Endpoint.GetPortName()]
	if !own {
		tags = w.Shared.Tags
	}
	return rules.WithTag(tags, w.Endpoint.GetHostnameTag())
}
