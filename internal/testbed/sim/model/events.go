package model

// publishEvents is the last step of a commit on servers that stream changes. It
// looks up the instance of each changed check, unless that instance was deleted
// under the same spelling of its ID, or the whole node is published anyway. So an
// instance cannot be deleted while one of its checks spells its ID in another case.
func (d draft) publishEvents(before *State) error {
	for key, check := range before.Checks {
		if check.ServiceID == "" || d.Checks[key].Indexes == check.Indexes {
			continue
		}
		instance := KeyOf(check.Node, check.ServiceID)
		_, stays := d.Services[instance]
		if !stays && before.Services[instance].ID != check.ServiceID && !d.changedNode(before, key.Node) {
			return errMissingService
		}
	}
	return nil
}

// changedNode reports whether a node, or a check of the node itself, differs from before.
func (d draft) changedNode(before *State, node string) bool {
	for _, state := range []*State{before, d.State} {
		for key, check := range state.Checks {
			if key.Node == node && check.ServiceID == "" && before.Checks[key].Indexes != d.Checks[key].Indexes {
				return true
			}
		}
	}
	return before.Nodes[node].Indexes != d.Nodes[node].Indexes
}
