package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rollcall/rollcall/internal/output"
	"github.com/rollcall/rollcall/watcher"
)

func newExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain NAME",
		Short: "Tell why a Service is synced or not, and as what",
		Long: `Explain reads the cluster and names each rule, annotation and flag that decides about
a Service, and the instances that result. NAME is namespace/name or a Consul name.
For a Service that imports, it also shows its imported endpoints, and with
--readiness-gates the pods that wait at their gate. It writes nothing.

Given --writer, it uses the running watcher's selection and naming flags, unless you
override them, and shows what Consul has and any rejection. Without --writer it asks
only Kubernetes, and assumes the default of each flag that you do not give.

The exit code is 4 if there is no such Service. With --writer, it is 3 if Consul differs,
has nothing of a selected Service or cannot be asked, or if there is a rejection or a
problem with its imports.`,
		Example: `  rollcall explain shop/web --writer rollcall.example.com:7400
  rollcall explain web-shop --add-k8s-namespace-suffix`,
		Args: cobra.ExactArgs(1),
	}
	f, format := addWatcherFlags(cmd), addOutputFlag(cmd)
	cmd.Flags().Lookup("writer").Usage += "; none is asked unless the flag or its variable is given"
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		explanations, verdict := f.explain(cmd.Context(), cmd.Flags(), args[0])
		var err error
		switch {
		case len(explanations) == 0:
		case *format == output.JSONFormat:
			err = output.JSON(cmd.OutOrStdout(), explanations)
		default:
			err = printExplanations(cmd.OutOrStdout(), explanations)
		}
		if err != nil {
			return err
		}
		return verdict
	}
	return cmd
}

// explain may return explanations together with an error, which then sets the exit code.
func (f *watcherFlags) explain(ctx context.Context, flags *pflag.FlagSet, name string) ([]watcher.Explanation, error) {
	if !flags.Changed("writer") {
		_, explanations, err := f.explainFromKubernetes(ctx, name, assumedFlags(flags)+"; pass --writer for the watcher's, and for what Consul has")
		return explanations, err
	}
	live, err := f.findLiveCluster(ctx)
	if unasked, ok := errors.AsType[writerError](err); ok {
		_, explanations, err := f.explainFromKubernetes(ctx, name, assumedFlags(flags)+", as the writer did not answer")
		return explanations, cmp.Or(err, consulUnknown(unasked.error))
	}
	if err != nil {
		return nil, err
	}
	source, err := live.adoptSettings(flags, f.cluster.Options)
	if err != nil {
		return nil, err
	}
	w, explanations, err := f.explainFromKubernetes(ctx, name, source)
	if err != nil {
		return nil, live.withLeftInstances(ctx, name, err)
	}
	var verdict error
	for i := range explanations {
		if err := live.compare(ctx, w, &explanations[i]); err != nil {
			return explanations, consulUnknown(err)
		}
		if explanations[i].NeedsAttention() {
			verdict = exitError{code: exitAttention}
		}
	}
	return explanations, verdict
}

func consulUnknown(cause error) error {
	return exitError{code: exitAttention, err: fmt.Errorf("what Consul has is unknown: %w", cause)}
}

// explainFromKubernetes asks no writer. source says where the flags came from.
func (f *watcherFlags) explainFromKubernetes(ctx context.Context, name, source string) (*watcher.Watcher, []watcher.Explanation, error) {
	config, err := f.cluster.config(f.log.logger(), "")
	if err != nil {
		return nil, nil, err
	}
	w, err := watcher.New(config)
	if err != nil {
		return nil, nil, usageError(err)
	}
	explanations, err := w.Explain(ctx, name)
	if err == nil && len(explanations) == 0 {
		err = exitError{code: exitNotFound, err: fmt.Errorf(
			"the cluster at %s has no Service %q, and none gets that Consul name; check the name, and --kubeconfig (flags: %s)",
			f.cluster.server, name, source)}
	}
	for i := range explanations {
		explanations[i].Flags = source
	}
	return w, explanations, err
}
