package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/rollcall/rollcall/internal/settings"
	"github.com/rollcall/rollcall/watcher"
)

func parseExtras(args ...string) (o watcher.Options, err error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	addExtraFlags(flags, &o)
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	err = settings.FromEnvironment(flags)
	return o, err
}

func TestExtrasReadAlikeFromFlagsAndVariables(t *testing.T) {
	want := watcher.Options{ExtraTags: []string{"eu", "blue", `rule=Host("a","b")`}, ExtraMeta: map[string]string{"region": "eu", "owners": "a=1,b"}, DefaultWeight: 10}
	got, err := parseExtras("--extra-tag=eu, blue", `--extra-tag=rule=Host("a"\,"b")`, "--extra-meta=region=us", `--extra-meta=owners=a=1\,b, region = eu`, "--default-weight= 010")
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("from flags: %v (-want +got):\n%s", err, diff)
	}
	t.Setenv("ROLLCALL_EXTRA_TAG", "eu\r\nblue,"+`rule=Host("a"\,"b")`+"\n")
	t.Setenv("ROLLCALL_EXTRA_META", "region=eu\n"+`owners=a=1\,b`)
	t.Setenv("ROLLCALL_DEFAULT_WEIGHT", "10\n")
	got, err = parseExtras()
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("from variables: %v (-want +got):\n%s", err, diff)
	}
}

func TestBadExtrasNameTheCure(t *testing.T) {
	for arg, want := range map[string]string{
		"--extra-meta=owners=a,b": `"b" is not KEY=VALUE; a comma in a value is written \,`,
		"--default-weight=0":      "rollcall drain",
		"--default-weight=65536":  "from 1 to 65535",
	} {
		if _, err := parseExtras(arg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", arg, err)
		}
	}
}
