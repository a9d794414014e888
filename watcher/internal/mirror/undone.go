package mirror

import (
	"context"
	"fmt"
	"slices"
	"sort"
)

// undoneStates are the objects of one kind as a watch cache had them and a restored
// etcd did not. They give that cache away after etcd's version has caught up with
// it, when its lists and watches agree and nothing else would.
type undoneStates map[string]stamp

// vet fails if a list came from a watch cache that has outlived a restore of etcd.
func (u undoneStates) vet(ctx context.Context, r resource, listed listing) error {
	if r.storeIsBefore(ctx, listed.version) {
		u.learn(ctx, r, listed)
		return r.wentBack(listed.version)
	}
	for key, undone := range u {
		if listed.stamps[key] == undone {
			return fmt.Errorf("%w: the API server still lists %s as they were before etcd was restored; restart every API server",
				errWrongView, r.name)
		}
	}
	return nil
}

// learn notes the listed objects that are newer than etcd.
func (u undoneStates) learn(ctx context.Context, r resource, listed listing) {
	var versions []version
	for _, s := range listed.stamps {
		versions = append(versions, s.version)
	}
	slices.Sort(versions)
	first := sort.Search(len(versions), func(i int) bool { return r.storeIsBefore(ctx, versions[i]) })
	if first == len(versions) {
		return
	}
	for key, s := range listed.stamps {
		if s.version >= versions[first] {
			u[key] = s
		}
	}
}
