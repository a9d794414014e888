package model_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/rollcall/rollcall/internal/testbed/sim/model"
)

var (
	nodeNames = []string{"one", "two"}
	keyNames  = []string{"k/a", "k/b"}
)

// TestModelAnswersLikeConsul sends the same random transactions to both, and
// compares the answers and all that can be read afterwards.
func TestModelAnswersLikeConsul(t *testing.T) {
	t.Parallel()
	server := realSubject(t)
	rapid.Check(t, func(t *rapid.T) {
		players := []*player{newPlayer(t, server), newPlayer(t, modelSubject(t, server.version))}
		for _, txn := range rapid.SliceOfN(rapid.SliceOfN(rapid.Custom(drawMove), 1, 3), 8, 16).Draw(t, "transactions") {
			want, got := players[0].play(t, txn), players[1].play(t, txn)
			if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreUnexported(model.Pair{})); diff != "" {
				t.Fatalf("after %+v (-Consul +model):\n%s", txn, diff)
			}
		}
	})
}

// move is an operation whose indexes are left for each player to fill in.
type move struct {
	Kind, Verb, Node, ID, Key string
	Index                     string // current, zero or wrong
	Variant                   int
}

func drawMove(t *rapid.T) move {
	pick := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
	kind, verb, _ := strings.Cut(pick("operation",
		"service cas", "service cas", "service set", "service delete-cas", "service delete",
		"check set", "check set", "check delete", "node cas", "node set", "node delete-cas",
		"kv set", "kv lock", "kv delete", "kv check-index", "kv check-not-exists"), " ")
	return move{
		Kind: kind, Verb: verb, Node: pick("node", "one", "one", "two"), ID: pick("id", "a", "b", "A"), Key: pick("key", keyNames...),
		Index: pick("index", "current", "current", "zero", "wrong"), Variant: rapid.IntRange(0, 5).Draw(t, "variant"),
	}
}

// player is one side of the comparison.
type player struct {
	*subject
	sessions [2]string
	last     view
	probed   [2]uint64
	turn     uint64
	turns    map[uint64]uint64 // the turn in which each Raft index appeared
}

// view is what a turn shows, with turns in place of Raft indexes.
type view struct {
	Outcome outcome
	Nodes   map[string]contents
	Pairs   map[string]model.Pair
	// Noticed says whether the audit's probe moved, if the catalog changed.
	Noticed bool
}

func newPlayer(t *rapid.T, s *subject) *player {
	var reset []model.Op
	for i := range 2 {
		reset = append(reset, nodeOp("delete", model.Node{Name: nodeNames[i]}), kvOp(model.KVOp{Verb: "delete", Key: keyNames[i]}))
	}
	s.commit(t, reset...)
	p := &player{subject: s, sessions: [2]string{s.openSession(t), s.openSession(t)}, turns: map[uint64]uint64{0: 0}}
	p.play(t, []move{{Kind: "node", Verb: "set", Node: "one"}})
	return p
}

func (p *player) play(t *rapid.T, moves []move) view {
	ops := make([]model.Op, len(moves))
	for i, m := range moves {
		ops[i] = p.op(m)
	}
	now := view{Outcome: p.try(t, ops...), Nodes: map[string]contents{}, Pairs: map[string]model.Pair{}}
	for i := range 2 {
		now.Nodes[nodeNames[i]], now.Pairs[keyNames[i]] = p.read(t, nodeNames[i]), p.pair(t, keyNames[i])
	}
	p.turn++
	p.normalize(&now)
	probed := p.probe(t)
	now.Noticed = probed != p.probed && !cmp.Equal(now.Nodes, p.last.Nodes)
	p.last, p.probed = now, probed
	return now
}

func (p *player) op(m move) model.Op {
	switch m.Kind {
	case "node":
		node := model.Node{Name: m.Node, Address: "127.0.0.1", ID: fmt.Sprintf("%08d-0000-0000-0000-000000000000", m.Variant%3)}
		if stored := p.last.Nodes[m.Node].Node; stored != nil {
			node.ModifyIndex = stored.ModifyIndex
		}
		node.ModifyIndex = p.index(m, node.ModifyIndex)
		return nodeOp(m.Verb, node)
	case "service":
		service := []model.Service{
			{Name: "web"},
			{Name: "web", Tags: []string{"x"}, Port: 80, Weights: model.Weights{Passing: 5, Warning: 1}},
			{Name: "web", Meta: map[string]string{"k": "v"}, Weights: model.Weights{Passing: 70000}},
			{Name: "api", Address: "192.0.2.1"},
			{Name: "web", Meta: map[string]string{"bad.key": "v"}},
			{Name: "web", Address: "0.0.0.0"},
		}[m.Variant]
		for _, stored := range p.last.Nodes[m.Node].Services {
			if strings.EqualFold(stored.ID, m.ID) {
				service.ModifyIndex = stored.ModifyIndex
			}
		}
		service.ID, service.ModifyIndex = m.ID, p.index(m, service.ModifyIndex)
		return serviceOp(m.Verb, m.Node, service)
	case "check":
		return checkOp(m.Verb, model.Check{Node: m.Node, ID: "check-" + m.ID, Name: "check", ServiceName: "web",
			ServiceID: []string{m.ID, m.ID, m.ID, m.ID, "b", ""}[m.Variant], Status: []string{"passing", "critical", ""}[m.Variant%3]})
	}
	op := model.KVOp{Verb: m.Verb, Key: m.Key, Value: []byte(m.ID), Index: p.index(m, p.last.Pairs[m.Key].ModifyIndex)}
	if m.Verb == "lock" {
		op.Session = p.sessions[m.Variant%2]
	}
	return kvOp(op)
}

// index returns the Raft index that a move calls for, given the turn of the last write.
func (p *player) index(m move, written uint64) uint64 {
	for index, turn := range p.turns {
		if m.Index == "current" && turn == written {
			return index
		}
	}
	if m.Index == "wrong" {
		return 1
	}
	return 0
}

var number = regexp.MustCompile(`[0-9]+`)

// normalize removes what may differ: Raft indexes and the IDs of sessions.
func (p *player) normalize(v *view) {
	for name, c := range v.Nodes {
		p.normalizeResult(model.Result{Node: c.Node})
		for i := range c.Services {
			p.normalizeResult(model.Result{Service: &v.Nodes[name].Services[i]})
		}
		for i := range c.Checks {
			p.normalizeResult(model.Result{Check: &v.Nodes[name].Checks[i]})
		}
	}
	for key, pair := range v.Pairs {
		p.normalizeResult(model.Result{KV: &pair})
		v.Pairs[key] = pair
	}
	for _, result := range v.Outcome.Results {
		p.normalizeResult(result)
	}
	v.Outcome.Text = ""
	for i, failure := range v.Outcome.Errors {
		// The model names a bad pair of meta, but not what is bad about it.
		what, _, _ := strings.Cut(failure.What, "): Key ")
		v.Outcome.Errors[i].What = number.ReplaceAllString(strings.TrimSuffix(what, ")"), "N")
		if p.version == model.V2 {
			v.Outcome.Errors[i].What = "" // the model does not know these servers' wording
		}
	}
}

func (p *player) normalizeResult(r model.Result) {
	at := new(model.Indexes)
	switch {
	case r.KV != nil:
		at = &r.KV.Indexes
		r.KV.Session = strings.NewReplacer(p.sessions[0], "first", p.sessions[1], "second").Replace(r.KV.Session)
	case r.Node != nil:
		at = &r.Node.Indexes
	case r.Service != nil:
		at = &r.Service.Indexes
	case r.Check != nil:
		at = &r.Check.Indexes
	}
	for _, index := range []*uint64{&at.CreateIndex, &at.ModifyIndex} {
		if _, seen := p.turns[*index]; !seen {
			p.turns[*index] = p.turn
		}
		*index = p.turns[*index]
	}
}
