package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/rollcall/rollcall/internal/console"
	"github.com/rollcall/rollcall/internal/output"
	"github.com/rollcall/rollcall/watcher/explain"
)

func newPlanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what a watcher would change in Consul",
		Long: `Plan reads the cluster and asks a writer what syncing it would adopt, change, add, remove
and keep. With --import or --to-k8s it also shows the writes to Kubernetes.
It writes nothing, and does not disturb a watcher that is running. Plan uses that watcher's
selection, naming and node flags, unless you override them. It accepts every flag of a watcher.

The exit code is 3 if the plan has warnings.`,
		Example: `  rollcall plan --cluster-id eu-1 --add-k8s-namespace-suffix
  rollcall plan --adopt --consul-node-name k8s-sync`,
		Args: onlyFlags,
	}
	f, format := addWatcherFlags(cmd), addOutputFlag(cmd)
	hideFlags(cmd, runningFlags...)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		explainer, err := f.explainer(cmd.Flags(), true)
		if err != nil {
			return err
		}
		plan, source, err := explainer.Plan(cmd.Context())
		if errors.Is(err, explain.ErrFlags) {
			return usageError(err)
		} else if err != nil {
			return err
		}
		if *format != output.JSONFormat {
			output.Line(cmd.OutOrStdout(), "flags: %s", source)
		}
		plan.Commands = append(plan.Commands, planAgain(os.Args[1:], plan.GetFlags())...)
		err = console.Console{Out: cmd.OutOrStdout(), Format: *format}.PrintPlan(plan)
		if err == nil && len(plan.GetWarnings()) > 0 {
			return exitError{code: exitAttention}
		}
		return err
	}
	return cmd
}
