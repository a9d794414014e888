package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/rollcall/rollcall/internal/settings"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
)

// A namespace that is lost from --allow-k8s-namespace loses its instances.
func TestAListFlagReadsEveryLine(t *testing.T) {
	for _, cmd := range commandsWithFlags(newRootCommand()) {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if f.Value.Type() != "stringSlice" {
				return
			}
			fixture.Must(t, cmd.Flags().Parse([]string{"--" + f.Name, "a\n\n\"b\"\r\nc,d\n", "--" + f.Name, "e"}))
			items := settings.List(strings.Trim(f.Value.String(), "[]"))
			fixture.Equal(t, cmd.Name()+" --"+f.Name, items, []string{"a", "b", "c", "d", "e"})
		})
	}
}
