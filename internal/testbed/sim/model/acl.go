package model

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

// Hidden is what the callers' token may not read. The token has no rule for the empty
// prefix of a kind that has anything hidden. Only the list of names and the reads in
// health.go are filtered.
type Hidden struct{ Nodes, Services []string }

// Hide changes the token's rights. As in Consul, that moves no index of the catalog
// and wakes no blocking query. It needs Options.ACL.
func (c *Consul) Hide(hidden Hidden) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hidden = hidden
}

func hides(hidden []string, name string) bool {
	return slices.ContainsFunc(hidden, func(other string) bool { return strings.EqualFold(other, name) })
}

// aclHeader is what a server says of ACLs along with a read.
func (c *Consul) aclHeader(filtered bool) map[string]string {
	if !c.rules.reportsACLs {
		return nil
	}
	header := map[string]string{"X-Consul-Default-ACL-Policy": "allow"}
	if c.options.ACL {
		header["X-Consul-Default-ACL-Policy"] = "deny"
	}
	if filtered {
		header["X-Consul-Results-Filtered-By-ACLs"] = "true"
	}
	return header
}

// Right is a question to internal/acl/authorize.
type Right struct{ Resource, Segment, Access string }

// Decision is its answer.
type Decision struct {
	Right
	Allow bool
}

func (c *Consul) authorize(r *http.Request) answer {
	if !c.options.ACL {
		return refusal(http.StatusUnauthorized, "ACL support disabled")
	}
	var rights []Right
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&rights); err != nil {
		return refusal(http.StatusBadRequest, "Failed to decode request body: %v", err)
	}
	decisions := make([]Decision, len(rights))
	for i, right := range rights {
		hidden, known := map[string][]string{"node": c.hidden.Nodes, "service": c.hidden.Services}[right.Resource]
		if !known || right.Access != "read" {
			return notModelled(r)
		}
		decisions[i] = Decision{right, len(hidden) == 0 || right.Segment != "" && !hides(hidden, right.Segment)}
	}
	return answer{body: decisions}
}
