package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// sprintf writes numbers as the docs do, with commas.
func sprintf(format string, args ...any) string {
	return message.NewPrinter(language.English).Sprintf(format, args...)
}

// table is printed in Markdown after the last benchmark.
type table struct {
	header []string
	rows   []string
}

var (
	targets = &table{header: []string{"Work", "Measured", "Target", "Met"}}
	tables  = []*table{targets}
)

func newTable(header ...string) *table {
	tables = append(tables, &table{header: header})
	return tables[len(tables)-1]
}

// add also prints the row at once under -v, so that a run that is cut short leaves its figures.
func (t *table) add(cells ...string) {
	t.rows = append(t.rows, markdownRow(cells))
	if testing.Verbose() {
		fmt.Print(markdownRow(cells))
	}
}

func markdownRow(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func printTables() {
	for _, t := range tables {
		if len(t.rows) > 0 {
			fmt.Print("\n", markdownRow(t.header), strings.Repeat("|---", len(t.header)), "|\n", strings.Join(t.rows, ""))
		}
	}
}

// report gives a figure beside its target. A miss fails nothing.
func report(work string, met bool, target, format string, args ...any) {
	targets.add(work, sprintf(format, args...), target, map[bool]string{true: "yes", false: "**no**"}[met])
}

// note gives a figure that has no target.
func note(work, format string, args ...any) { targets.add(work, sprintf(format, args...), "", "") }

// reportRatio reports a duration as a multiple of a baseline's.
func reportRatio(work string, took time.Duration, baselineName string, baseline time.Duration, most float64) {
	ratio := took.Seconds() / baseline.Seconds()
	report(work, ratio <= most, fmt.Sprintf("%gx", most), "%s, **%.2fx** %s (%s)", short(took), ratio, baselineName, short(baseline))
}

func short(d time.Duration) string {
	if d < 999500*time.Microsecond { // More would round to 1e+03 ms.
		return fmt.Sprintf("%.3g ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.3g s", d.Seconds())
}
