package cluster

import (
	"maps"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
)

const (
	// An instance is contested once it has vanished this often, each time within
	// contestMemory of the last.
	contestedAt   = 3
	contestMemory = 10 * time.Minute
)

// contests counts, by Service, how often instances have vanished.
type contests map[string]map[catalog.Key]losses

type losses struct {
	count int
	last  time.Time
}

func (c contests) vanished(stored *catalog.Stored, now time.Time) {
	if c[stored.Service] == nil {
		c[stored.Service] = map[catalog.Key]losses{}
	}
	c[stored.Service][stored.Key] = losses{c[stored.Service][stored.Key].count + 1, now}
}

// forgetOld returns the Services that are no longer contested.
func (c contests) forgetOld(now time.Time) (calmed []string) {
	for service, instances := range c {
		was := c.contested(service)
		maps.DeleteFunc(instances, func(_ catalog.Key, l losses) bool { return now.Sub(l.last) > contestMemory })
		if len(instances) == 0 {
			delete(c, service)
		}
		if was && !c.contested(service) {
			calmed = append(calmed, service)
		}
	}
	return calmed
}

func (c contests) contested(service string) bool {
	for _, l := range c[service] {
		if l.count >= contestedAt {
			return true
		}
	}
	return false
}

func (c contests) problems(service string) []desired.Problem {
	if !c.contested(service) {
		return nil
	}
	return []desired.Problem{{
		Reason: rollcallv1.RejectionReason_REJECTION_REASON_CONTESTED,
		Message: "another syncer keeps removing this Service's instances from Consul. consul-k8s sync-catalog does so, on any node, " +
			"to instances with its tag: stop it, or give this cluster a tag that it does not use with --consul-k8s-tag",
	}}
}
