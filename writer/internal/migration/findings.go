package migration

import (
	"fmt"

	"github.com/rollcall/rollcall/writer/internal/consul"
)

// Findings are the signs that a sync would not go as intended, and their cures.
type Findings struct {
	// Warnings each say their cure in words.
	Warnings []string
	// Commands and Flags are the cures that are certain enough to spell out. Flags are
	// as in a hello's settings. Nothing that removes an instance or accepts a change is among them.
	Commands []string
	Flags    map[string]string
}

// examination is one look at a first sync.
type examination struct {
	FirstSync
	Findings
	// first is what is on Node. It is empty if all of that is the cluster's own.
	first *consul.Contents
	// tags maps each wanted Consul name to its sync tag.
	tags   map[string]string
	wanted map[place]bool
}

type place struct{ name, address string }

func (e *examination) warn(format string, args ...any) {
	e.Warnings = append(e.Warnings, fmt.Sprintf(format, args...))
}

// suggest recommends a value for a flag, unless the flag already has that value.
func (e *examination) suggest(flag, value string) {
	if present, known := e.Hello.GetSettings()[flag]; !known || present != value {
		e.Flags[flag] = value
	}
}

func (e *examination) adopts() bool { return e.Hello.GetAdoption() != nil }

func (e *examination) hasInstances() bool {
	_, own := e.Before.Size()
	return own > 0
}

// suggestAdoption recommends a flag value that would adopt some instances, if most of them are at this
// cluster's addresses. Matching names is not enough: the instances may be another cluster's, and adoption
// would remove them.
func (e *examination) suggestAdoption(flag, value string, places []place) {
	wanted := 0
	for _, p := range places {
		if e.wanted[p] {
			wanted++
		}
	}
	if 2*wanted <= len(places) {
		return
	}
	e.suggest(flag, value)
	if !e.adopts() {
		e.suggest("adopt", "true")
	}
}
