package fleet

import (
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall/rollcall/internal/testbed/fixture"
	"github.com/rollcall/rollcall/writer/internal/record"
)

func TestDrainsOfServicesNeverKeepOutThatOfTheCluster(t *testing.T) {
	var drains record.Drains
	for i := range maxDrains {
		drains = drains.With(record.Drain{Service: fmt.Sprint("a/s", i)})
	}
	fixture.Equal(t, "one more Service", status.Code(checkSize(drains.With(record.Drain{Service: "a/more"}))), codes.ResourceExhausted)
	fixture.Equal(t, "the whole cluster", status.Code(checkSize(drains.With(record.Drain{Admin: true}))), codes.OK)
}
