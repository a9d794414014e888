package desired

import (
	"slices"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/catalog"
)

// maxUnindexed is how many endpoints are searched one by one. Most Services have no more, and a map would
// take more memory than their endpoints do.
const maxUnindexed = 16

// endpointSet has one endpoint for each identity. The zero value is empty.
type endpointSet struct {
	all []*catalog.Wanted // in no order
	// index gives each position in all. It is nil until there are more than maxUnindexed.
	index map[rules.Identity]int
}

func identityOf(wanted *catalog.Wanted) rules.Identity { return rules.IdentityOf(wanted.Endpoint) }

func (e *endpointSet) find(identity rules.Identity) (i int, found bool) {
	if e.index != nil {
		i, found = e.index[identity]
		return i, found
	}
	i = slices.IndexFunc(e.all, func(wanted *catalog.Wanted) bool { return identityOf(wanted) == identity })
	return i, i >= 0
}

// get returns nil if no endpoint has the identity.
func (e *endpointSet) get(identity rules.Identity) *catalog.Wanted {
	if i, found := e.find(identity); found {
		return e.all[i]
	}
	return nil
}

// put returns the endpoint that it replaces, or nil.
func (e *endpointSet) put(wanted *catalog.Wanted) (old *catalog.Wanted) {
	if i, found := e.find(identityOf(wanted)); found {
		old, e.all[i] = e.all[i], wanted
		return old
	}
	e.all = append(e.all, wanted)
	if e.index == nil && len(e.all) > maxUnindexed {
		e.index = map[rules.Identity]int{}
	}
	for i := len(e.index); e.index != nil && i < len(e.all); i++ {
		e.index[identityOf(e.all[i])] = i
	}
	return nil
}

// remove returns the endpoint that it removes, or nil.
func (e *endpointSet) remove(identity rules.Identity) (old *catalog.Wanted) {
	i, found := e.find(identity)
	if !found {
		return nil
	}
	last := len(e.all) - 1
	old, e.all[i] = e.all[i], e.all[last]
	if e.index != nil {
		e.index[identityOf(e.all[i])] = i
		delete(e.index, identity)
	}
	e.all = slices.Delete(e.all, last, last+1)
	return old
}
