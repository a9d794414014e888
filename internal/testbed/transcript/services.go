package transcript

import (
	"strings"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

func snapshotOf(c *command, defined map[string]bool) (*rollcallv1.SnapshotChunk, *rollcallv1.SnapshotEnd) {
	chunk := &rollcallv1.SnapshotChunk{Services: updatesOf(c, defined)}
	end := &rollcallv1.SnapshotEnd{ServiceCount: uint32(len(chunk.Services))}
	for _, update := range chunk.Services {
		end.EndpointCount += uint32(len(update.Endpoints))
	}
	return chunk, end
}

// updatesOf reads a command's lines. defined holds the Services whose definition
// the writer has, and is kept up to date.
func updatesOf(c *command, defined map[string]bool) (updates []*rollcallv1.ServiceUpdate) {
	for _, line := range c.lines() {
		words := strings.Fields(line)
		if len(words) == 0 {
			c.fail("a line is empty")
		}
		name := words[0]
		update := updateOf(c, name, words[1:], defined[name])
		defined[name] = update.GetRemoval() == nil && update.GetRefusal() == nil
		updates = append(updates, update)
	}
	return updates
}

// updateOf reads ADDRESS, ADDRESS=unready, -ADDRESS, name=CONSUL_NAME, tag=TAG,
// removed and refused.
func updateOf(c *command, name string, words []string, defined bool) *rollcallv1.ServiceUpdate {
	update := &rollcallv1.ServiceUpdate{Service: namespace + "/" + name}
	definition := &rollcallv1.Definition{ConsulName: name, Tags: []string{syncTag}}
	define := &rollcallv1.ServiceUpdate_Definition{Definition: definition}
	if !defined {
		update.State = define
	}
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		switch {
		case word == "removed":
			update.State = &rollcallv1.ServiceUpdate_Removal{Removal: &rollcallv1.Removal{}}
		case word == "refused":
			update.State = &rollcallv1.ServiceUpdate_Refusal{Refusal: &rollcallv1.Refusal{Reason: "an annotation is invalid"}}
		case key == "name":
			definition.ConsulName, update.State = value, define
		case key == "tag":
			definition.Tags, update.State = append(definition.Tags, value), define
		case strings.HasPrefix(word, "-"):
			update.RemovedEndpoints = append(update.RemovedEndpoints, &rollcallv1.Endpoint{Address: word[1:], Port: port})
		case strings.Contains(key, ".") && (value == "" || value == "unready"):
			update.Endpoints = append(update.Endpoints, &rollcallv1.Endpoint{Address: key, Port: port, Ready: value == ""})
		default:
			c.fail("not understood: %q", word)
		}
	}
	return update
}
