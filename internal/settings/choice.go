package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// Choice adds a flag that takes one of a few words, in any letter case, and
// stores it as options spells it. The default is what target holds. The usage
// gets the words appended, and the shell completes them. The name may end in a
// shorthand, as in "output,o".
func Choice[T ~string](cmd *cobra.Command, target *T, name, usage string, options ...T) {
	name, shorthand, _ := strings.Cut(name, ",")
	words := make([]string, len(options))
	for i, option := range options {
		words[i] = string(option)
	}
	cmd.Flags().VarP(choice[T]{target, words}, name, shorthand, usage+": "+strings.Join(words, ", "))
	// This fails only for an unknown flag, or one that is registered twice.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

type choice[T ~string] struct {
	target *T
	words  []string
}

func (c choice[T]) Type() string   { return "string" }
func (c choice[T]) String() string { return string(*c.target) }

func (c choice[T]) Set(value string) error {
	i := slices.IndexFunc(c.words, func(word string) bool { return strings.EqualFold(word, strings.TrimSpace(value)) })
	if i < 0 {
		return fmt.Errorf("it must be one of %s", strings.Join(c.words, ", "))
	}
	*c.target = T(c.words[i])
	return nil
}
