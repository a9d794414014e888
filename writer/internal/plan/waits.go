package plan

import (
	"cmp"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// maxRecordedWaits bounds a record. What it leaves out waits anew on a new stream.
const maxRecordedWaits = 1000

// waits says since when things have waited to be removed, by waitKey.
type waits map[uint64]time.Time

// waitKey is stored in records, so the way in which it is derived must never change.
func waitKey(service, name string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(service + " " + name))
	return hash.Sum64()
}

func waitsOf(groups []record.Waiting) waits {
	all := waits{}
	for _, group := range groups {
		for _, key := range group.Keys {
			all[key] = group.Since
		}
	}
	return all
}

// groups returns the longest waits, as a record has them.
func (w waits) groups() (groups []record.Waiting) {
	keys := slices.SortedFunc(maps.Keys(w), func(a, b uint64) int { return cmp.Or(w[a].Compare(w[b]), cmp.Compare(a, b)) })
	for _, key := range keys[:min(len(keys), maxRecordedWaits)] {
		if len(groups) == 0 || !groups[len(groups)-1].Since.Equal(w[key]) {
			groups = append(groups, record.Waiting{Since: w[key]})
		}
		last := &groups[len(groups)-1]
		last.Keys = append(last.Keys, key)
	}
	return groups
}

// recordWaits puts the hold and the graces into the record, so that they outlast the stream,
// and the refusals, so that other writers know of them.
func (in *Input) recordWaits() {
	held, blank := waits{}, waits{}
	for service, names := range in.held {
		for name, h := range names {
			held[waitKey(service, name)] = h.since
		}
	}
	for service, instances := range in.graces {
		for id, since := range instances {
			blank[waitKey(service, id)] = since
		}
	}
	in.Record.Held, in.Record.Blank, in.Record.HeldSince, in.waitsChanged = held.groups(), blank.groups(), time.Time{}, false
	in.Record.Unfollowed = in.unfollowed()
	if len(held) > 0 {
		in.Record.HeldSince = in.Record.Held[0].Since
	}
}

// recordsHold reports whether a record lists a Service's Consul name as held.
func recordsHold(rec record.Record, service, consulName string) bool {
	key := waitKey(service, catalog.Fold(consulName))
	return slices.ContainsFunc(rec.Held, func(group record.Waiting) bool { return slices.Contains(group.Keys, key) })
}

// sameDecisions compares what Input.prepare may change in a record.
func sameDecisions(a, b record.Record) bool {
	same := func(x, y record.Waiting) bool { return x.Since.Equal(y.Since) && slices.Equal(x.Keys, y.Keys) }
	return a.Adopted == b.Adopted && a.Handover.Index == b.Handover.Index && slices.Equal(a.Unfollowed, b.Unfollowed) &&
		a.HeldSince.Equal(b.HeldSince) && slices.EqualFunc(a.Held, b.Held, same) && slices.EqualFunc(a.Blank, b.Blank, same)
}
