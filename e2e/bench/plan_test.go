package bench

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rollcall/rollcall/internal/kubeapi"
)

// reportPlan has plans take turns with their baseline.
func (s *site) reportPlan() {
	s.phase("plan")
	config, err := clientcmd.BuildConfigFromFlags("", s.cluster.Kubeconfig)
	check(s.b, err)
	config.QPS = -1
	client, err := kubeapi.New(config)
	check(s.b, err)
	var planned, listed samples
	read, nodes := byWidth{}, s.syncNodes()
	for range 5 {
		planned.add(s.command(fmt.Sprintf("Plan: %d kept, 0 adopted, 0 changed, 0 added", s.services), "plan"))
		listed.add(s.list(client))
		for _, width := range widths[:3] {
			read.add(width, s.readNodes(width, nodes))
		}
	}
	s.b.Logf("listing takes %v, and reading the nodes %v", listed.median(), read.best())
	reportRatio(sprintf("`plan` among %d Services", s.services), planned.median(), "listing the cluster and reading its nodes", listed.median()+read.best(), 1.25)
}

// list times listing Services and slices side by side, in protobuf and pages of 500.
func (s *site) list(client kubeapi.Client) time.Duration {
	return timed(func() {
		group, ctx := errgroup.WithContext(s.b.Context())
		group.Go(func() error { return listPages(ctx, client.Services(metav1.NamespaceAll).List) })
		group.Go(func() error { return listPages(ctx, client.EndpointSlices(metav1.NamespaceAll).List) })
		check(s.b, group.Wait())
	})
}

func listPages[L metav1.ListInterface](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error)) error {
	for options := (metav1.ListOptions{Limit: 500}); ; {
		page, err := list(ctx, options)
		if err != nil || page.GetContinue() == "" {
			return err
		}
		options.Continue = page.GetContinue()
	}
}
