package main

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/output"
	"github.com/rollcall/rollcall/internal/remote"
	"github.com/rollcall/rollcall/watcher"
)

func newPlanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what a watcher with these flags would change",
		Long: `Plan reads the cluster and asks a writer what syncing it would keep, adopt, change, add
and remove. With --import or --to-k8s it also shows the writes to Kubernetes.
It writes nothing, and does not disturb a watcher that is running.

The exit code is 3 if the plan has warnings.`,
		Example: `  rollcall plan --cluster-id eu-1 --add-k8s-namespace-suffix
  rollcall plan --adopt --consul-node-name k8s-sync`,
		Args: onlyFlags,
	}
	f, format := addWatcherFlags(cmd), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		plan, err := f.plan(cmd.Context())
		if err != nil {
			return err
		}
		if *format == output.JSONFormat {
			err = output.JSON(cmd.OutOrStdout(), plan)
		} else {
			err = printPlan(cmd.OutOrStdout(), plan)
		}
		if err == nil && len(plan.GetWarnings()) > 0 {
			return exitError{code: exitAttention}
		}
		return err
	}
	return cmd
}

func (f *watcherFlags) plan(ctx context.Context) (plan *rollcallv1.PlanResponse, err error) {
	config, writers, err := f.config(f.log.logger(), prometheus.NewRegistry())
	if err != nil {
		return nil, err
	}
	w, err := watcher.New(config)
	if err != nil {
		return nil, usageError(err)
	}
	err = writers.Call(ctx, func(conn *remote.Conn) (err error) {
		plan, err = w.Plan(ctx, conn)
		return err
	})
	return plan, err
}

func printPlan(w io.Writer, plan *rollcallv1.PlanResponse) error {
	if len(plan.GetChanges())+len(plan.GetLeftovers()) > 0 {
		table := output.NewTable(w, "ACTION", "SERVICE", "NAME", "ADDRESS", "PORT", "NODE", "ID")
		row := func(action string, i *rollcallv1.Instance) {
			table.Row(action, i.GetService(), i.GetConsulName(), i.GetAddress(), i.GetPort(), i.GetNode(), i.GetId())
		}
		for _, change := range plan.GetChanges() {
			row(actionOf(change.GetKind()), change.GetInstance())
		}
		for _, leftover := range plan.GetLeftovers() {
			row("leftover", leftover)
		}
		if err := table.Flush(); err != nil {
			return err
		}
		output.Line(w, "")
	}
	if err := printImportChanges(w, plan.GetImportChanges()); err != nil {
		return err
	}
	for _, rejection := range plan.GetRejections() {
		output.Line(w, "%s: %s", cmp.Or(rejection.GetService(), "--to-k8s"), rejection.GetMessage())
	}
	for _, warning := range plan.GetWarnings() {
		output.Line(w, "warning: %s", warning)
	}
	s := plan.GetSummary()
	output.Line(w, "Plan: %d kept, %d adopted, %d changed, %d added, %d removed, %d held, %d left over. Nothing was written.",
		s.GetKept(), s.GetAdopted(), s.GetChanged(), s.GetAdded(), s.GetRemoved(), s.GetHeld(), s.GetLeftovers())
	return nil
}

func printImportChanges(w io.Writer, changes []*rollcallv1.ImportChange) error {
	if len(changes) == 0 {
		return nil
	}
	table := output.NewTable(w, "IN KUBERNETES", "KIND", "OBJECT", "NAME", "ENDPOINTS")
	for _, change := range changes {
		table.Row(actionOf(change.GetKind()), change.GetResource(), change.GetObject(), change.GetConsulName(), change.GetEndpoints())
	}
	defer output.Line(w, "")
	return table.Flush()
}

func actionOf(kind rollcallv1.ChangeKind) string {
	return strings.ToLower(strings.TrimPrefix(kind.String(), "CHANGE_KIND_"))
}
