// Package output prints tables and JSON. Names, tags and messages come from
// anyone who can create a Service, so nothing printed here can move the cursor,
// forge a line or reorder what a terminal shows.
package output

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf16"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// Format is how a command prints its result.
type Format string

// The formats.
const (
	TableFormat Format = "table"
	JSONFormat  Format = "json"
	// WideFormat is a table with further columns.
	WideFormat Format = "wide"
)

// Text returns s on one line, with Go escapes for characters that are not printable.
func Text(s string) string {
	var out strings.Builder
	for _, r := range strings.ToValidUTF8(s, string(utf8.RuneError)) {
		if strconv.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// Line prints one formatted line through Text. Like a log line, it is lost if
// w fails.
func Line(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(w, Text(fmt.Sprintf(format, args...)))
}

// Table aligns rows in columns. Nothing is written before Flush.
type Table struct {
	columns *tabwriter.Writer
	// out gathers the writes of columns, which makes two for each cell.
	out *bufio.Writer
}

// NewTable starts a table, with a header row if one is given.
func NewTable(w io.Writer, header ...any) Table {
	out := bufio.NewWriter(w)
	table := Table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), out}
	if len(header) > 0 {
		table.Row(header...)
	}
	return table
}

// Row adds a row. An empty cell shows as "-", so that awk can count columns.
func (t Table) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = Text(fmt.Sprint(cell))
		if texts[i] == "" {
			texts[i] = "-"
		}
	}
	_, _ = fmt.Fprintln(t.columns, strings.Join(texts, "\t")) // Flush reports a failed write.
}

// Flush writes the table.
func (t Table) Flush() error { return cmp.Or(t.columns.Flush(), t.out.Flush()) }

// JSON prints a value as indented JSON. A protocol message is printed as
// grpcurl -emit-defaults would print it, so that scripts see 0, false and []
// and not a missing field.
func JSON(w io.Writer, value any) error { return printJSON(w, value, "  ") }

// JSONLine is like JSON, but prints one line: an item of a stream.
func JSONLine(w io.Writer, value any) error { return printJSON(w, value, "") }

func printJSON(w io.Writer, value any, indent string) error {
	if message, ok := value.(proto.Message); ok {
		raw, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(message)
		if err != nil {
			return err
		}
		value = json.RawMessage(raw) // Encoded again, since protojson varies its spacing on purpose.
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := SafeJSON{w}.Write(encoded.Bytes())
	return err
}

// SafeJSON is a writer of JSON that escapes the characters that would control a
// terminal. Each write must be a whole value.
type SafeJSON struct{ To io.Writer }

func (s SafeJSON) Write(encoded []byte) (int, error) {
	if _, err := s.To.Write(escapeUnprintable(string(encoded))); err != nil {
		return 0, err
	}
	return len(encoded), nil
}

// escapeUnprintable escapes what JSON allows in a string but a terminal obeys:
// C1 controls and the marks that reverse text.
func escapeUnprintable(encoded string) []byte {
	out := make([]byte, 0, len(encoded))
	for _, r := range encoded {
		if r == '\n' || strconv.IsGraphic(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}
