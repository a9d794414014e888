package consul

import (
	"testing"
	"time"
)

func TestThePaceFollowsHowLongConsulTakes(t *testing.T) {
	for name, test := range map[string]struct {
		took        func(scans int) time.Duration
		least, most int
	}{
		"a server that scans":         {func(scans int) time.Duration { return time.Duration(scans) * 400 }, 100_000, 170_000},
		"a server that does not scan": {func(int) time.Duration { return 20 * time.Millisecond }, 6_400_000, 20_000_000},
		"a server far away":           {func(scans int) time.Duration { return time.Second + time.Duration(scans)*400 }, 100_000, 170_000},
		"a server that is busy":       {func(scans int) time.Duration { return time.Millisecond + time.Duration(min(scans, 1))*time.Second }, leastScans, leastScans},
	} {
		var p pace
		p.note(0, test.took(0)) // The record is written first.
		for range 200 {
			scans := min(p.scans(), 64*100_000) // A full transaction for a node of 100,000.
			p.note(scans, test.took(scans))
		}
		if got := p.scans(); got < test.least || got > test.most {
			t.Errorf("%s: %d scans; want %d to %d", name, got, test.least, test.most)
		}
	}
}

func TestThePaceShrinksAtOnceAndGrowsOnlyOnEvidence(t *testing.T) {
	p := pace{extra: 1_000_000, quickest: time.Millisecond}
	p.note(200_000, time.Second)
	for range 100 {
		p.note(1000, time.Millisecond)
	}
	if got := p.scans(); got != 150_000 {
		t.Errorf("%d scans after one slow transaction and many small ones", got)
	}
}
