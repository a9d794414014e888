package importer

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rollcall/rollcall/watcher/internal/imports"
)

// Slices that were repaired contestedAfter times within contestWindow are contested.
// They are then repaired at most once in contestPause.
const (
	contestedAfter = 10
	contestWindow  = time.Minute
	contestPause   = 2 * time.Second
)

const contestedProblem = "contested: something keeps editing or deleting its imported EndpointSlices; look for a controller, a webhook or a second watcher"

// demand is all that decides what a Service's slices should have. The objects are
// never modified, so equal pointers mean that nothing has changed.
type demand struct {
	service *corev1.Service
	answers map[string]*imports.Answer
	standby bool
}

func (d demand) equal(other demand) bool {
	return d.service == other.service && d.standby == other.standby && maps.Equal(d.answers, other.answers)
}

// repairs tells a fight over a Service's slices from changes in Consul. A repair is a
// write for the same demand as the last. Each edit by the other side gives a slice a
// new version, so attempts would let every repair through at once.
type repairs struct {
	written demand
	// times are those of the last repairs, oldest first.
	times []time.Time
}

// after returns the repairs once a write for a demand has succeeded.
func (r repairs) after(d demand) repairs {
	if d.equal(r.written) {
		r.times = append(slices.Clone(r.times[max(0, len(r.times)-contestedAfter+1):]), time.Now())
	}
	r.written = d
	return r
}

// contestEnds returns when the slices cease to be contested, or zero if they are not.
func (r repairs) contestEnds() time.Time {
	if len(r.times) < contestedAfter || time.Since(r.times[0]) >= contestWindow {
		return time.Time{}
	}
	return r.times[0].Add(contestWindow)
}

// notBefore returns when a demand may be written. A new one never waits.
func (r repairs) notBefore(d demand) time.Time {
	if r.contestEnds().IsZero() || !d.equal(r.written) {
		return time.Time{}
	}
	return r.times[len(r.times)-1].Add(contestPause)
}
