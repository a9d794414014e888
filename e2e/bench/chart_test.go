package bench

import (
	"flag"
	"os"
	"slices"
	"strings"
	"text/template"
	"time"
)

var chartFile = flag.String("chart", "", "draw the results of Start, OneNode and Peer in this SVG `file`")

const bareLabel = "bare transactions"

type bar struct {
	Label string
	Took  time.Duration
	// Caption replaces the time at the bar's end.
	Caption string
}

func (b bar) Color() string {
	if strings.HasPrefix(b.Label, "rollcall") {
		return "#1a7f64"
	}
	return "#888"
}

// panel is the bars for one piece of work. Each panel has its own scale.
type panel struct {
	Title string
	Bars  []bar
}

func (p panel) Width(of bar) int {
	var longest time.Duration
	for _, b := range p.Bars {
		longest = max(longest, b.Took)
	}
	return max(1, int(330*of.Took/longest))
}

var panels []panel

// plot adds bars to the panel with this title, or to a new one.
func plot(title string, bars ...bar) {
	if i := slices.IndexFunc(panels, func(p panel) bool { return p.Title == title }); i >= 0 {
		panels[i].Bars = append(panels[i].Bars, bars...)
		return
	}
	panels = append(panels, panel{title, bars})
}

const (
	titleHeight, barHeight = 34, 26

	chart = `<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{{height}}" font-family="sans-serif" font-size="14">
<rect width="100%" height="100%" fill="white"/>
{{- range $i, $panel := .}}
<g transform="translate(12 {{panelTop $i}})">
<text y="26" font-weight="bold">{{html .Title}}</text>
{{- range $j, $bar := .Bars}}
<g transform="translate(170 {{barTop $j}})">
<text x="-10" y="16" text-anchor="end">{{html .Label}}</text>
<rect width="{{$panel.Width .}}" height="22" fill="{{.Color}}"/>
<text x="{{$panel.Width .}}" dx="8" y="16">{{html (or .Caption (short .Took))}}</text>
</g>
{{- end}}
</g>
{{- end}}
</svg>
`
)

func drawChart(file string) error {
	barTop := func(i int) int { return titleHeight + barHeight*i }
	panelTop := func(i int) (top int) {
		for _, p := range panels[:i] {
			top += barTop(len(p.Bars))
		}
		return top
	}
	functions := template.FuncMap{"short": short, "barTop": barTop, "panelTop": panelTop, "height": func() int { return panelTop(len(panels)) + 12 }}
	var svg strings.Builder
	if err := template.Must(template.New("").Funcs(functions).Parse(chart)).Execute(&svg, panels); err != nil {
		return err
	}
	return os.WriteFile(file, []byte(svg.String()), 0o644)
}
