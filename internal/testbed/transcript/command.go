package transcript

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
)

// command is one step of a transcript. Reading an argument uses it up, so that
// a misspelt one fails the test.
type command struct {
	t       testing.TB
	data    *datadriven.TestData
	words   []string
	options map[string]string
	input   string
}

func newCommand(t testing.TB, data *datadriven.TestData) *command {
	c := &command{t: t, data: data, options: map[string]string{}, input: data.Input}
	for _, arg := range data.CmdArgs {
		if len(arg.Vals) == 0 {
			c.words = append(c.words, arg.Key)
		} else {
			c.options[arg.Key] = strings.Join(arg.Vals, ",")
		}
	}
	return c
}

func (c *command) fail(format string, args ...any) {
	c.t.Fatalf("%s: %s: %s", c.data.Pos, c.data.Cmd, fmt.Sprintf(format, args...))
}

func (c *command) must(err error) {
	if err != nil {
		c.fail("%v", err)
	}
}

func (c *command) checkAllUsed() {
	if len(c.words) > 0 || len(c.options) > 0 || c.input != "" {
		c.fail("not understood: %v %v %q", c.words, c.options, c.input)
	}
}

// word returns the next argument that has no value.
func (c *command) word() string {
	if len(c.words) == 0 {
		c.fail("an argument is missing")
	}
	word := c.words[0]
	c.words = c.words[1:]
	return word
}

func (c *command) onOrOff() bool {
	word := c.word()
	if word != "on" && word != "off" {
		c.fail("%q is neither on nor off", word)
	}
	return word == "on"
}

func (c *command) flag(name string) bool {
	given := slices.Contains(c.words, name)
	c.words = slices.DeleteFunc(c.words, func(word string) bool { return word == name })
	return given
}

func (c *command) option(name, fallback string) string {
	value := c.options[name]
	delete(c.options, name)
	return cmp.Or(value, fallback)
}

// duration returns 0 for an option that is not given.
func (c *command) duration(name string) time.Duration {
	value, err := time.ParseDuration(c.option(name, "0"))
	c.must(err)
	return value
}

// number returns 0 for an option that is not given.
func (c *command) number(name string) uint32 {
	value, err := strconv.ParseUint(c.option(name, "0"), 10, 32)
	c.must(err)
	return uint32(value)
}

// lines returns the lines below the command, with their ranges expanded.
func (c *command) lines() (lines []string) {
	for line := range strings.Lines(c.input) {
		lines = append(lines, expandRange(strings.TrimSpace(line))...)
	}
	c.input = ""
	return lines
}
