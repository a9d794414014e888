package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/watcher"
)

// addExtraFlags adds the flags that apply to every instance of the cluster. The lists
// are written as service-tags is, since tags and meta values often hold commas.
func addExtraFlags(flags *pflag.FlagSet, o *watcher.Options) {
	flags.Var(extraTags{o}, "extra-tag", "`TAG` to add to every instance; repeatable, or a list with commas, in which \\, is a comma")
	flags.Var(extraMeta{o}, "extra-meta", "meta `KEY=VALUE` to add to every instance, unless an annotation sets that key; repeatable, or a list as for --extra-tag; a key's last value wins")
	flags.Var(defaultWeight{o}, "default-weight", "`WEIGHT` of passing instances that have no service-weight annotation, 1 to 65535")
}

type extraTags struct{ *watcher.Options }

func (extraTags) Type() string     { return "list" }
func (f extraTags) String() string { return watcher.Settings(*f.Options)["extra-tag"] }

func (f extraTags) Set(text string) error {
	f.ExtraTags = append(f.ExtraTags, rules.SplitLines(text)...)
	return nil
}

type extraMeta struct{ *watcher.Options }

func (extraMeta) Type() string     { return "list" }
func (f extraMeta) String() string { return watcher.Settings(*f.Options)["extra-meta"] }

func (f extraMeta) Set(text string) error {
	for _, pair := range rules.SplitLines(text) {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return fmt.Errorf(`%.80q is not KEY=VALUE; a comma in a value is written \,`, pair)
		}
		if f.ExtraMeta == nil {
			f.ExtraMeta = map[string]string{}
		}
		f.ExtraMeta[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return nil
}

type defaultWeight struct{ *watcher.Options }

func (defaultWeight) Type() string     { return "weight" }
func (f defaultWeight) String() string { return watcher.Settings(*f.Options)["default-weight"] }

// Set refuses 0, which looks like "no traffic" and which Consul stores as 1.
func (f defaultWeight) Set(text string) error {
	weight, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil || weight == 0 {
		return errors.New("it must be a number from 1 to 65535; to take a cluster's traffic away, use rollcall drain")
	}
	f.DefaultWeight = uint32(weight)
	return nil
}
