package sim

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/testbed/sim/model"
	"github.com/rollcall/rollcall/internal/testbed/sim/oracle"
)

// Outcome is the result of a run.
type Outcome struct {
	// Broken is the first promise that was broken, or "". How says in what way.
	Broken oracle.Promise
	How    string
	lines  []line
}

// line is formatted only if it is read, so its arguments must not change.
type line struct {
	at     time.Duration
	format string
	args   []any
}

// Trace lists the steps, logs, stream messages and Raft entries up to the violation.
func (o Outcome) Trace() string {
	var text strings.Builder
	for _, l := range o.lines {
		fmt.Fprintf(&text, "%10.6f %s\n", l.at.Seconds(), fmt.Sprintf(l.format, l.args...))
	}
	return text.String()
}

// trace builds an outcome. It is safe for concurrent use.
type trace struct {
	began time.Time

	mu      sync.Mutex
	outcome Outcome
}

func (t *trace) note(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.outcome.Broken == "" {
		t.outcome.lines = append(t.outcome.lines, line{time.Since(t.began), format, args})
	}
}

func (t *trace) violated(promise oracle.Promise, how string) {
	t.note("BROKEN %s: %s", promise, how)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.outcome.Broken == "" {
		t.outcome.Broken, t.outcome.How = promise, how
	}
}

func (t *trace) result() Outcome {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.outcome
}

func (t *trace) failed() bool { return t.result().Broken != "" }

func (t *trace) logger(process string) *slog.Logger {
	withoutTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	return slog.New(slog.NewTextHandler(logSink{t, process}, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
}

type logSink struct {
	trace   *trace
	process string
}

// Write also catches a panic that the writer has recovered from.
func (s logSink) Write(text []byte) (int, error) {
	if bytes.Contains(text, []byte("panic")) {
		s.trace.violated(oracle.ContainsFaults, string(text))
	}
	s.trace.note("%s logs %s", s.process, string(bytes.TrimSpace(text)))
	return len(text), nil
}

// entryText describes a Raft entry.
type entryText model.Entry

func (e entryText) String() string {
	text := "outside"
	if origin, ok := oracle.OriginOf(e.Context); ok {
		text = fmt.Sprintf("%s, sent %v", origin.Writer, origin.Sent.Format("04:05.000"))
	}
	if e.Before == e.After {
		text += ", rolled back"
	}
	for _, op := range e.Ops {
		text += "\n\t\t"
		switch {
		case op.KV != nil:
			text += fmt.Sprintf("key %s %s @%d %s", op.KV.Verb, op.KV.Key, op.KV.Index, op.KV.Value)
		case op.Node != nil:
			text += fmt.Sprintf("node %s %s", op.Node.Verb, op.Node.Node.Name)
		case op.Service != nil:
			s := op.Service.Service
			text += fmt.Sprintf("instance %s %s/%s @%d %s:%d %v", op.Service.Verb, op.Service.Node, s.ID, s.ModifyIndex, s.Address, s.Port, s.Tags)
		case op.Check != nil:
			text += fmt.Sprintf("check %s %s/%s %s", op.Check.Verb, op.Check.Check.Node, op.Check.Check.ID, op.Check.Check.Status)
		}
	}
	return text
}
