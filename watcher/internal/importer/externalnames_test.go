package importer

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testbed/bubble"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
	simkube "github.com/rollcall/rollcall/internal/testbed/sim/kube"
)

func TestNamesWhoseWritesHangBlockNoOther(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := run(t)
		r.consulLists("gone")
		r.carryBy(func(ctx context.Context, request simkube.Request) error {
			if request.Name == "gone" || request.Name == "web" {
				return apply(request)
			}
			<-ctx.Done()
			return ctx.Err()
		})
		var hanging []string
		for i := range 10 {
			hanging = append(hanging, fmt.Sprint("app", i))
		}
		r.consulLists(hanging...)
		time.Sleep(10 * time.Minute)
		fixture.Equal(t, "a deletion is done", r.Mirror.Service("names/gone") == nil, true)
		r.consulLists(append(hanging, "web")...)
		time.Sleep(writeTimeout + time.Second)
		fixture.Equal(t, "a new name has its Service", r.Mirror.Service("names/web") != nil, true)
	})
}

func TestAFightOverATargetIsPacedAndReported(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := run(t)
		r.carryBy(func(_ context.Context, request simkube.Request) error {
			time.Sleep(10 * time.Millisecond)
			err := apply(request)
			time.AfterFunc(10*time.Millisecond, func() {
				edited := r.api.Contents().Services[1].DeepCopy()
				edited.Spec.ExternalName = "primary.db.service.consul"
				r.api.Services.Put(edited)
			})
			return err
		})
		r.consulLists("db")
		time.Sleep(90 * time.Second)
		fixture.Equal(t, "writes", len(r.verbs()), 5)
		fixture.Says(t, errors.New(r.problems()), "contested")
	})
}
