package plan

import "github.com/rollcall/rollcall/writer/internal/desired"

// holdFloor is how many Services a snapshot may always remove.
const holdFloor = 10

// Hold returns the Services whose removal by a snapshot must wait, or nil.
//
// present lists the Services that have instances. One is removed if the snapshot
// leaves it none, unless a delta did so explicitly. A hold that has
// begun goes on whatever the share, or the snapshot's own additions would end it.
func Hold(present []string, want map[string]*desired.Service, explicit map[string]struct{}, holding bool) map[string]struct{} {
	removed := map[string]struct{}{}
	for _, name := range present {
		if _, told := explicit[name]; want[name].Emptied() && !told {
			removed[name] = struct{}{}
		}
	}
	if len(removed) > holdFloor && (holding || 2*len(removed) > len(present)) {
		return removed
	}
	return nil
}
