package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rollcall/rollcall/internal/output"
	"github.com/rollcall/rollcall/watcher"
)

func newExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain NAME",
		Short: "Tell why a Service is synced or not, and as what",
		Long: `Explain reads the cluster and names each rule, annotation and flag that decides about
a Service, and the instances that result. NAME is namespace/name or a Consul name.
Give it the flags that the watcher has. It needs no writer, and writes nothing.

The exit code is 4 if there is no such Service.`,
		Example: `  rollcall explain shop/web
  rollcall explain web-shop --add-k8s-namespace-suffix`,
		Args: cobra.ExactArgs(1),
	}
	f, format := addWatcherFlags(cmd), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		explanations, err := f.explain(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if *format == output.JSONFormat {
			return output.JSON(cmd.OutOrStdout(), explanations)
		}
		return printExplanations(cmd.OutOrStdout(), explanations)
	}
	return cmd
}

func (f *watcherFlags) explain(ctx context.Context, name string) ([]watcher.Explanation, error) {
	config, err := f.cluster.config(f.log.logger(), "")
	if err != nil {
		return nil, err
	}
	w, err := watcher.New(config)
	if err != nil {
		return nil, usageError(err)
	}
	explanations, err := w.Explain(ctx, name)
	if err == nil && len(explanations) == 0 {
		err = exitError{code: exitNotFound, err: fmt.Errorf(
			"the cluster at %s has no Service %q, and none gets that Consul name with these flags; check the name, and --kubeconfig",
			f.cluster.server, name)}
	}
	return explanations, err
}

func printExplanations(w io.Writer, explanations []watcher.Explanation) error {
	for i, e := range explanations {
		if i > 0 {
			output.Line(w, "")
		}
		output.Line(w, "%s: %s", e.Service, e.Verdict)
		for _, decision := range e.Decisions {
			output.Line(w, "  - %s", decision)
		}
		for _, warning := range e.Warnings {
			output.Line(w, "  warning: %s", warning)
		}
		if err := printExplainedInstances(w, e); err != nil {
			return err
		}
	}
	return nil
}

func printExplainedInstances(w io.Writer, e watcher.Explanation) error {
	if len(e.Instances) == 0 {
		return nil
	}
	var meta []string
	for _, key := range slices.Sorted(maps.Keys(e.Meta)) {
		meta = append(meta, fmt.Sprintf("%s=%q", key, e.Meta[key]))
	}
	output.Line(w, "")
	output.Line(w, "tags %q, weight %d, meta [%s]", e.Tags, e.Weight, strings.Join(meta, " "))
	table := output.NewTable(w, "NAME", "ADDRESS", "PORT", "HEALTH", "NODE", "TARGET")
	for _, i := range e.Instances {
		table.Row(i.ConsulName, i.Address, i.Port, i.Health, i.Node, i.Target)
	}
	return table.Flush()
}
