// Package settings reads flags as people type them, from the command line or
// from the environment.
package settings

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

const otherVariables = "rollcall_variables"

// Variables lists the variables that set a flag. The first that is set wins.
func Variables(flag *pflag.Flag) []string {
	own := "ROLLCALL_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
	return append([]string{own}, flag.Annotations[otherVariables]...)
}

// AlsoFrom lets more variables set a flag, which must exist.
func AlsoFrom(flags *pflag.FlagSet, name string, variables ...string) {
	known := flags.Lookup(name).Annotations[otherVariables]
	_ = flags.SetAnnotation(name, otherVariables, append(known, variables...)) // Fails only for an unknown flag.
}

// PreferFrom is like AlsoFrom, but the variable wins over those given before.
func PreferFrom(flags *pflag.FlagSet, name, variable string) {
	known := flags.Lookup(name).Annotations[otherVariables]
	_ = flags.SetAnnotation(name, otherVariables, append([]string{variable}, known...)) // Fails only for an unknown flag.
}

// FromEnvironment sets each flag that the command line left alone from its
// variable, and marks it as changed. An empty variable counts as unset.
func FromEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed || flag.Name == "help" || flag.Name == "version" {
			return
		}
		variable, value := lookup(flag)
		if value == "" {
			return
		}
		if err := set(flags, flag, value); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", variable, err))
		}
	})
	return errors.Join(errs...)
}

func lookup(flag *pflag.Flag) (variable, value string) {
	for _, variable := range Variables(flag) {
		if value := strings.TrimSpace(os.Getenv(variable)); value != "" && !isServiceLink(variable, value) {
			return variable, value
		}
	}
	return "", ""
}

// isServiceLink recognises what Kubernetes puts into every pod for the Services
// of its namespace: one named rollcall-metrics yields
// ROLLCALL_METRICS_PORT=tcp://10.0.0.1:80, which nobody meant as a setting.
func isServiceLink(variable, value string) bool {
	return strings.HasSuffix(variable, "_PORT") && strings.Contains(value, "://")
}

func set(flags *pflag.FlagSet, flag *pflag.Flag, value string) error {
	values := []string{value}
	switch flag.Value.Type() {
	case "bool":
		values[0] = boolean(value)
	case "duration":
		values[0] = strings.ToLower(strings.ReplaceAll(value, " ", ""))
	case "stringSlice", "stringArray", "stringToString":
		values = List(value)
	}
	for _, value := range values {
		if err := flags.Set(flag.Name, value); err != nil {
			return err
		}
	}
	return nil
}

func boolean(value string) string {
	value = strings.ToLower(value)
	switch value {
	case "yes", "y", "on":
		return "true"
	case "no", "n", "off":
		return "false"
	}
	return value
}

// List splits values at commas and line ends, trims the items and drops the
// empty ones.
func List(values ...string) []string {
	var items []string
	for item := range strings.FieldsFuncSeq(strings.Join(values, ","), func(r rune) bool { return r == ',' || r == '\n' }) {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}
