package console

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/output"
)

func TestOnlyTheWideTableHasTheFurtherColumns(t *testing.T) {
	w := newFakeWriter()
	w.clusters = []*rollcallv1.Cluster{
		{
			Id: "eu", WatcherVersion: "v1.2.0", Datacenter: "dc1", CertificateExpiresAt: &timestamppb.Timestamp{Seconds: 2}, ChangedAt: &timestamppb.Timestamp{Seconds: 1},
			Drains: []*rollcallv1.Drain{{Service: "shop/web"}, {Service: "shop/api"}}, Imports: &rollcallv1.ImportStatus{Services: 2, ExternalNames: 3},
		},
		{Id: "us", Drains: []*rollcallv1.Drain{{Service: "shop/web"}, {}}},
	}
	c, stdout, _ := w.serve(t)
	must(c.Status(t.Context(), ""))
	if strings.Contains(stdout.String(), "VERSION") {
		t.Errorf("the plain table is wide: %s", stdout)
	}
	c.Format = output.WideFormat
	must(c.Status(t.Context(), ""))
	stdout.expect(t, "REJECTIONS VERSION CERT-EXPIRES DATACENTER LAST-CHANGE DRAIN IMPORTS",
		"v1.2.0 1970-01-01T00:00:02Z dc1 1970-01-01T00:00:01Z shop/web+1 5 us", "- - - - cluster -")
}
