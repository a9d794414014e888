// Package telemetry gives a process its logger, its metrics registry and the
// HTTP endpoints that probes and Prometheus call.
package telemetry

import (
	"io"
	"log/slog"

	"github.com/rollcall/rollcall/internal/output"
)

// Level is the least severity that is logged.
type Level string

// Levels lists the levels, from the most verbose.
var Levels = []Level{"trace", "debug", "info", "warn", "error"}

var severities = map[Level]slog.Level{
	"trace": slog.LevelDebug - 4,
	"debug": slog.LevelDebug,
	"info":  slog.LevelInfo,
	"warn":  slog.LevelWarn,
	"error": slog.LevelError,
}

// Format is the shape of a log line.
type Format string

// The formats of log lines. Both escape line ends and terminal controls.
const (
	Text Format = "text"
	JSON Format = "json"
)

// Logging says what is logged and how. The zero value is text from info on.
type Logging struct {
	Level  Level
	Format Format
}

// Logger returns a logger that writes to w.
func (l Logging) Logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: severities[l.Level], ReplaceAttr: readableDurations}
	if l.Format == JSON {
		return slog.New(slog.NewJSONHandler(output.SafeJSON{To: w}, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// readableDurations gives "1.5s" where JSON would have nanoseconds.
func readableDurations(_ []string, attr slog.Attr) slog.Attr {
	if attr.Value.Kind() == slog.KindDuration {
		return slog.String(attr.Key, attr.Value.Duration().String())
	}
	return attr
}
