// The release tests add this file to cmd/rollcall through an overlay, since help
// shows neither hidden flags nor variables. It must compile in every release, so
// it names nothing of rollcall's: cobra hands it the commands when it completes
// the flag --describe.

package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const probeFlag = "describe"

func init() {
	// Cobra adds the flags of pflag.CommandLine to every root command.
	pflag.String(probeFlag, "", "")
	var owner cobra.Command
	owner.Flags().AddFlagSet(pflag.CommandLine)
	err := owner.RegisterFlagCompletionFunc(probeFlag,
		func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
			noteDefaults(cmd.Root())
			probeCommand(cmd.Root())
			os.Exit(0)
			return nil, cobra.ShellCompDirectiveDefault
		})
	if err != nil {
		panic(err)
	}
}

// probedDefaults are the flags' values before the probe sets any. A flag's DefValue
// is only what the help shows.
var probedDefaults = map[*pflag.Flag]string{}

func noteDefaults(cmd *cobra.Command) {
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	cmd.Flags().AddFlagSet(cmd.InheritedFlags())
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { probedDefaults[flag] = flag.Value.String() })
	for _, child := range cmd.Commands() {
		noteDefaults(child)
	}
}

func probeCommand(cmd *cobra.Command) {
	fmt.Printf("%s is a command\n", cmd.CommandPath())
	for _, alias := range cmd.Aliases {
		fmt.Printf("%s is also called %s\n", cmd.CommandPath(), alias)
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Name == probeFlag {
			return
		}
		for _, statement := range probeStatements(cmd, flag) {
			fmt.Printf("%s --%s %s\n", cmd.CommandPath(), flag.Name, statement)
		}
	})
	for _, child := range cmd.Commands() {
		probeCommand(child)
	}
}

func probeStatements(cmd *cobra.Command, flag *pflag.Flag) []string {
	statements := []string{"has the type " + flag.Value.Type(), fmt.Sprintf("defaults to %q", probedDefaults[flag])}
	if flag.Shorthand != "" {
		statements = append(statements, "is also -"+flag.Shorthand)
	}
	if flag.NoOptDefVal != "" {
		statements = append(statements, fmt.Sprintf("without a value is %q", flag.NoOptDefVal))
	}

	variables := []string{"ROLLCALL_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))}
	for _, values := range flag.Annotations {
		variables = append(variables, values...)
	}
	for _, variable := range variables {
		if probeVariable(cmd, flag, variable) {
			statements = append(statements, "is set by $"+variable)
		}
	}

	// Neither a flag's other spellings nor its choices can be listed, but its usage names them.
	hasChoices := flag.Value.Type() == "string" && flag.Value.Set("none of the choices") != nil
	for _, word := range regexp.MustCompile(`\w[\w-]*`).FindAllString(flag.Usage, -1) {
		if word != flag.Name && cmd.Flags().Lookup(word) == flag {
			statements = append(statements, "is also spelled --"+word)
		}
		if hasChoices && flag.Value.Set(word) == nil {
			statements = append(statements, "accepts "+strings.ToLower(word))
		}
	}
	return statements
}

// probeVariable reports whether a variable reaches a flag when a command is
// about to run. A value that the flag refuses has reached it too.
func probeVariable(cmd *cobra.Command, flag *pflag.Flag, variable string) bool {
	os.Clearenv()
	os.Setenv(variable, "1")
	flag.Changed = false
	err := cmd.Root().PersistentPreRunE(cmd, nil)
	return flag.Changed || err != nil && strings.Contains(err.Error(), variable) && strings.Contains(err.Error(), "--"+flag.Name)
}
