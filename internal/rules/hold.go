package rules

// holdFloor is how many Services, or Consul names, may always be removed at once.
const holdFloor = 10

// IsMassRemoval reports whether to lose so many of a cluster's Services or names must
// wait. During a hold any share counts, or additions would end it.
func IsMassRemoval(lost, of int, holding bool) bool {
	return lost > holdFloor && (holding || 2*lost > of)
}
