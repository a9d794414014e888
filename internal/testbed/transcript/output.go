package transcript

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// stage orders the events of one instant. A transaction takes time on its way,
// so whatever else happens at the instant of its commit cannot have led to it.
type stage int

const (
	written stage = iota
	noticed
	answered
)

type event struct {
	at    time.Time
	stage stage
	// source names a sequence of events that have an order of their own.
	source  string
	heading string
	details []string
}

// output collects what happens during a command. It is safe for concurrent use.
type output struct {
	mu     sync.Mutex
	events []event
	// timesFrom is zero unless times are shown.
	timesFrom time.Time
}

func (o *output) add(stage stage, source, heading string, details ...string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.events = append(o.events, event{time.Now(), stage, source, heading, details})
}

// showTimes makes the next take say how long after now each event came.
func (o *output) showTimes() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.timesFrom = time.Now()
}

// take returns the events so far, in an order that the scheduler has no say in.
func (o *output) take() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	slices.SortStableFunc(o.events, func(a, b event) int {
		return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.stage, b.stage), cmp.Compare(a.source, b.source))
	})
	sortRejections(o.events)
	var text strings.Builder
	shown := time.Duration(-1)
	for _, e := range o.events {
		elapsed := e.at.Sub(o.timesFrom).Round(time.Second)
		if !o.timesFrom.IsZero() && elapsed != shown {
			fmt.Fprintf(&text, "[after %v]\n", elapsed)
			shown = elapsed
		}
		fmt.Fprintln(&text, e.heading)
		for _, line := range foldRanges(e.details) {
			fmt.Fprintln(&text, " ", line)
		}
	}
	o.events, o.timesFrom = nil, time.Time{}
	return text.String()
}

// sortRejections sorts each run of rejections, whose order the protocol leaves open.
func sortRejections(events []event) {
	for start := 0; start < len(events); start++ {
		end := start
		for end < len(events) && events[end].at.Equal(events[start].at) && strings.Contains(events[end].heading, rejectionPrefix) {
			end++
		}
		slices.SortFunc(events[start:end], func(a, b event) int { return cmp.Compare(a.heading, b.heading) })
		start = max(start, end-1)
	}
}
