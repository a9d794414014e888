package keep

import (
	"cmp"
	"maps"
	"slices"
	"time"

	limits "github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// Record puts the table into a record, so that its waits outlast the stream, and other
// writers know what is kept. It reports whether that has changed the record.
func (t *Table) Record(rec record.Record) (_ record.Record, changed bool) {
	before := rec
	starts := map[Reason]map[uint64]time.Time{}
	for _, r := range t.Rows {
		for id, w := range r.waits {
			if starts[id.reason] == nil {
				starts[id.reason] = map[uint64]time.Time{}
			}
			starts[id.reason][id.key] = w.since
		}
	}
	rec.Waits = record.Waits{HeldSince: t.totals.heldSince}
	for _, rule := range rules {
		if rule.recorded != nil {
			*rule.recorded(&rec.Waits) = longestWaits(starts[rule.reason])
		}
	}
	if handover := &rec.Handover; t.totals.outgoing > 0 {
		handover.Taken = slices.Sorted(maps.Keys(t.taken))[:min(len(t.taken), record.MaxWaits)]
	} else if handover.Index > 0 {
		handover.Index, handover.Taken = record.NoneOutgoing, nil
	}
	return rec, !rec.Equal(before.Waits) || rec.Handover.Index != before.Handover.Index || !slices.Equal(rec.Handover.Taken, before.Handover.Taken)
}

// longestWaits returns the record.MaxWaits oldest waits, grouped by their start.
func longestWaits(starts map[uint64]time.Time) (groups []record.Waiting) {
	keys := slices.SortedFunc(maps.Keys(starts), func(a, b uint64) int { return cmp.Or(starts[a].Compare(starts[b]), cmp.Compare(a, b)) })
	for _, key := range keys[:min(len(keys), record.MaxWaits)] {
		if len(groups) == 0 || !groups[len(groups)-1].Since.Equal(starts[key]) {
			groups = append(groups, record.Waiting{Since: starts[key]})
		}
		last := &groups[len(groups)-1]
		last.Keys = append(last.Keys, key)
	}
	return groups
}

func startsOf(waits record.Waits) map[waitID]time.Time {
	starts := map[waitID]time.Time{}
	for _, rule := range rules {
		if rule.recorded == nil {
			continue
		}
		for _, group := range *rule.recorded(&waits) {
			for _, key := range group.Keys {
				starts[waitID{rule.reason, key}] = group.Since
			}
		}
	}
	return starts
}

// Recorded is a cluster's table as far as its record has it, for a writer that lacks the stream.
type Recorded struct {
	starts     map[waitID]time.Time
	unfollowed []string
	// unjudged is set from a handover's hello until the old cluster's instances have been read.
	unjudged bool
	// adopting is set while an unmarked instance may have an owner.
	adopting bool
	// full is set if a list may have left something out.
	full bool
}

func RecordedIn(rec record.Record) Recorded {
	r := Recorded{starts: startsOf(rec.Waits), unfollowed: rec.Unfollowed, adopting: rec.Adopted.Pending, unjudged: rec.Handover.Unread()}
	counts := map[Reason]int{}
	for id := range r.starts {
		counts[id.reason]++
		r.full = r.full || counts[id.reason] >= record.MaxWaits
	}
	return r
}

// MayKeep reports whether an instance is kept, or the record cannot rule that out.
func (r Recorded) MayKeep(stored *catalog.Stored) bool {
	_, kept := r.entry(stored, Policy{}, Clock{})
	return kept || r.full || r.unjudged
}

// Rows returns the given instances that are kept according to the record. The entries have no evidence.
func (r Recorded) Rows(instances []*catalog.Stored, policy Policy, now time.Time) Rows {
	rows := Rows{}
	for _, stored := range instances {
		entry, kept := r.entry(stored, policy, Clock{Snapshot: now, Heard: now})
		if !kept {
			continue
		}
		if rows[stored.Service] == nil {
			rows[stored.Service] = &row{kept: map[catalog.Ref]Entry{}}
		}
		rows[stored.Service].kept[stored.Ref()] = entry
	}
	for _, one := range rows {
		one.totals = one.sum()
	}
	return rows
}

// entry returns an instance's entry with the first recorded reason whose wait is not over, or else the last.
func (r Recorded) entry(stored *catalog.Stored, policy Policy, clock Clock) (entry Entry, kept bool) {
	if slices.Contains(r.unfollowed, stored.Service) || slices.Contains(r.unfollowed, limits.WholeNamespace(limits.NamespaceOf(stored.Service))) {
		return Entry{Instance: stored, Reason: Refused}, true
	}
	for _, rule := range rules {
		since, listed := r.starts[rule.waitOf(stored)]
		if rule.recorded == nil {
			listed = !r.adopting && rule.fits(&instance{Stored: stored})
		}
		if !listed {
			continue
		}
		w := rule.waitFrom(since, policy, clock)
		entry, kept = Entry{Instance: stored, Reason: rule.reason, Since: w.since, Until: w.until}, true
		if !w.over {
			break
		}
	}
	return entry, kept
}
