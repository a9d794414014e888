package mirror

import (
	"hash/maphash"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollcall/rollcall/watcher/internal/listwatch"
)

// stamp tells the states of an object apart by their metadata. The version is not
// enough, because a restored etcd gives out versions for a second time. The zero
// stamp stands for an absent object. If a restore repeats a whole stamp, a check misses the
// difference until the object next changes.
type stamp struct {
	version version
	// rest is a hash of the UID, the generation and the time of the last write. It is never 0.
	rest uint64
}

var stampSeed = maphash.MakeSeed()

func stampOf(o metav1.Object) stamp {
	rest := struct {
		uid                 types.UID
		generation, written int64
	}{uid: o.GetUID(), generation: o.GetGeneration()}
	for _, entry := range o.GetManagedFields() {
		if entry.Time != nil {
			rest.written = max(rest.written, entry.Time.Unix())
		}
	}
	return stamp{version: listwatch.VersionOf(o), rest: maphash.Comparable(stampSeed, rest) | 1}
}

// comparison compares a view with a list while events go on changing the view.
// The watch may be ahead of the list or behind it. An object agrees if it is as
// listed, or if its last event is newer than the list.
type comparison struct {
	view map[string]stamp // the follower's own map, which it goes on changing
	// changedAt has the version of each object's last event since the list was asked for.
	changedAt map[string]version
	listed    *listing // nil until the list has come
	differing map[string]struct{}
}

func newComparison(view map[string]stamp) *comparison {
	return &comparison{view: view, changedAt: map[string]version{}, differing: map[string]struct{}{}}
}

// changed must follow each change to the view.
func (c *comparison) changed(key string, at version) {
	c.changedAt[key] = at
	if c.listed != nil {
		c.compare(key)
	}
}

func (c *comparison) setList(listed listing) {
	c.listed = &listed
	for key := range c.view {
		c.compare(key)
	}
	for key := range listed.stamps {
		c.compare(key)
	}
}

func (c *comparison) compare(key string) {
	if c.view[key] == c.listed.stamps[key] || c.changedAt[key] > c.listed.version {
		delete(c.differing, key)
	} else {
		c.differing[key] = struct{}{}
	}
}

// example names one of the objects that differ. There must be one.
func (c *comparison) example() string { return slices.Min(slices.Collect(maps.Keys(c.differing))) }
