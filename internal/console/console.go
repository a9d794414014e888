// Package console carries out the commands that inspect and administer writers.
package console

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/output"
	"github.com/rollcall/rollcall/internal/remote"
)

// Console prints results to Out, and progress and warnings to Err.
type Console struct {
	Writers  *remote.Dialer
	Out, Err io.Writer
	Format   output.Format
}

func (c Console) json() bool { return c.Format == output.JSONFormat }

// word is an enum's value as people say it: "passing" for HEALTH_PASSING.
func word(value fmt.Stringer) string {
	name := value.String()
	if strings.HasSuffix(name, "_UNSPECIFIED") {
		return ""
	}
	return strings.ToLower(name[strings.LastIndex(name, "_")+1:])
}

func endpoint(instance *rollcallv1.Instance) string {
	return net.JoinHostPort(instance.GetAddress(), strconv.Itoa(int(instance.GetPort())))
}

func moment(t *timestamppb.Timestamp) string { return t.AsTime().UTC().Format(time.RFC3339) }

// counted gives "1 instance" or "2 instances".
func counted[N int | uint32 | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// pause returns early if ctx ends, which the caller's next call then reports.
func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
