package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"text/template"
	"time"
)

// row is one figure beside its target. A miss is reported, and fails nothing.
type row struct {
	work, figure, target string
	met                  bool
}

var rows []row

func report(work string, met bool, target, format string, args ...any) {
	rows = append(rows, row{work, fmt.Sprintf(format, args...), target, met})
}

// reportRatio reports a duration as a multiple of a baseline's.
func reportRatio(work string, took time.Duration, baselineName string, baseline time.Duration, most float64) {
	ratio := took.Seconds() / baseline.Seconds()
	report(work, ratio <= most, fmt.Sprintf("%gx", most), "%s, **%.2fx** %s (%s)", short(took), ratio, baselineName, short(baseline))
}

func short(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%.3g ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.3g s", d.Seconds())
}

func table() string {
	var text strings.Builder
	text.WriteString("\n| Work | Measured | Target | Met |\n|---|---|---|---|\n")
	for _, r := range rows {
		fmt.Fprintf(&text, "| %s | %s | %s | %s |\n", r.work, r.figure, r.target, map[bool]string{true: "yes", false: "**no**"}[r.met])
	}
	return text.String()
}

type bar struct {
	Label, Color string
	Took         time.Duration
}

const chart = `<svg xmlns="http://www.w3.org/2000/svg" width="720" height="170" font-family="sans-serif" font-size="14">
<rect width="100%" height="100%" fill="white"/>
<text x="12" y="26" font-weight="bold">Time to register 10,000 instances with their checks</text>
{{- range $i, $bar := .}}
<g transform="translate(230 {{top $i}})">
<text x="-10" y="19" text-anchor="end">{{.Label}}</text>
<rect width="{{width .Took}}" height="28" fill="{{.Color}}"/>
<text x="{{width .Took}}" dx="8" y="19">{{short .Took}}</text>
</g>
{{- end}}
</svg>
`

// drawChart takes its scale from the last bar.
func drawChart(b *testing.B, bars ...bar) {
	if *chartFile == "" {
		return
	}
	functions := template.FuncMap{
		"short": short,
		"top":   func(i int) int { return 46 + 38*i },
		"width": func(d time.Duration) int { return int(410 * d / bars[len(bars)-1].Took) },
	}
	var svg strings.Builder
	check(b, template.Must(template.New("").Funcs(functions).Parse(chart)).Execute(&svg, bars))
	check(b, os.WriteFile(*chartFile, []byte(svg.String()), 0o644))
}
