package settings_test

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rollcall/rollcall/internal/settings"
)

func sampleFlags() *pflag.FlagSet {
	cmd, order := &cobra.Command{}, "ExternalOnly"
	flags := cmd.Flags()
	flags.Bool("adopt", false, "")
	flags.Duration("lease-ttl", 0, "")
	flags.Int("metrics-port", 20300, "")
	flags.String("token", "", "")
	flags.StringSlice("writer", []string{"default"}, "")
	flags.StringArray("deny", nil, "")
	flags.StringToString("meta", nil, "")
	settings.Choice(cmd, &order, "order", "", "ExternalOnly", "InternalOnly")
	settings.AlsoFrom(flags, "token", "CONSUL_HTTP_TOKEN")
	return flags
}

func TestVariablesAsPeopleTypeThem(t *testing.T) {
	for _, test := range []struct{ variable, value, flag, want string }{
		{"ROLLCALL_ADOPT", " tRuE\r\n", "adopt", "true"},
		{"ROLLCALL_ADOPT", "Yes", "adopt", "true"},
		{"ROLLCALL_ADOPT", "off", "adopt", "false"},
		{"ROLLCALL_LEASE_TTL", "1M 30S", "lease-ttl", "1m30s"},
		{"ROLLCALL_METRICS_PORT", " 9000", "metrics-port", "9000"},
		{"ROLLCALL_METRICS_PORT", "tcp://10.96.0.7:80", "metrics-port", "20300"},
		{"ROLLCALL_METRICS_PORT", "", "metrics-port", "20300"},
		{"ROLLCALL_WRITER", "a:1, b:2,\r\nc:3\n", "writer", "[a:1,b:2,c:3]"},
		{"ROLLCALL_DENY", "a, b,", "deny", "[a,b]"},
		{"ROLLCALL_META", " pod=a ,", "meta", "[pod=a]"},
		{"ROLLCALL_ORDER", "internalonly ", "order", "InternalOnly"},
		{"CONSUL_HTTP_TOKEN", "secret\n", "token", "secret"},
	} {
		t.Run(test.variable+"="+test.value, func(t *testing.T) {
			t.Setenv(test.variable, test.value)
			flags := sampleFlags()
			if err := settings.FromEnvironment(flags); err != nil {
				t.Fatal(err)
			}
			if got := flags.Lookup(test.flag).Value.String(); got != test.want {
				t.Errorf("--%s = %s, want %s", test.flag, got, test.want)
			}
		})
	}
}

func TestFlagWinsThenOwnVariable(t *testing.T) {
	t.Setenv("ROLLCALL_WRITER", "variable:1")
	t.Setenv("ROLLCALL_TOKEN", "own")
	t.Setenv("CONSUL_HTTP_TOKEN", "other")
	flags := sampleFlags()
	if err := flags.Parse([]string{"--writer", "flag:1"}); err != nil {
		t.Fatal(err)
	}
	if err := settings.FromEnvironment(flags); err != nil {
		t.Fatal(err)
	}
	if got := flags.Lookup("writer").Value.String() + " " + flags.Lookup("token").Value.String(); got != "[flag:1] own" {
		t.Errorf("got %s", got)
	}
}

func TestEveryBadVariableIsNamed(t *testing.T) {
	t.Setenv("ROLLCALL_LEASE_TTL", "30")
	t.Setenv("ROLLCALL_ORDER", "both")
	err := settings.FromEnvironment(sampleFlags())
	for _, want := range []string{"ROLLCALL_LEASE_TTL", "missing unit", "ROLLCALL_ORDER", "ExternalOnly, InternalOnly"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v lacks %q", err, want)
		}
	}
}
