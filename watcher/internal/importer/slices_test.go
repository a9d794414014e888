package importer

import (
	"context"
	"errors"
	"testing"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/rollcall/rollcall/internal/testbed/bubble"
	"github.com/rollcall/rollcall/internal/testbed/fixture"
	simkube "github.com/rollcall/rollcall/internal/testbed/sim/kube"
	"github.com/rollcall/rollcall/internal/testbed/stack/kube"
	"github.com/rollcall/rollcall/watcher/internal/translate"
)

func TestAMirrorThatLagsCausesNoSecondWrite(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r, caughtUp := run(t), make(chan struct{})
		r.api.Slices.Stall(caughtUp)
		r.consulHas("192.0.2.1")
		r.consulHas("!192.0.2.1")
		time.Sleep(maxEcho / 2)
		fixture.Equal(t, "while it lags", r.verbs(), []string{verbCreate})
		close(caughtUp)
		time.Sleep(10 * time.Minute)
		fixture.Equal(t, "afterwards", r.verbs(), []string{verbUpdate})
		fixture.Equal(t, "endpoints", r.served(), []string{"!192.0.2.1"})
	})
}

func TestSlicesStayWhileTheWatchOfServicesLags(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r, caughtUp := run(t), make(chan struct{})
		r.api.Services.Stall(caughtUp)
		service, slice := kube.Service("new", kube.Annotation(translate.AnnotationImport, "new")), kube.Slice("new", kube.Ready("192.0.2.1"))
		service.Namespace, slice.Namespace, slice.Labels[discoveryv1.LabelManagedBy] = "a", "a", translate.Manager
		r.api.Services.Put(service)
		r.api.Slices.Put(slice)
		time.Sleep(time.Minute)
		fixture.Equal(t, "endpoints", r.served(), []string{"192.0.2.1"})
		close(caughtUp)

		service = service.DeepCopy()
		service.Annotations = nil
		r.api.Services.Put(service)
		time.Sleep(time.Minute)
		fixture.Equal(t, "endpoints once it imports nothing", r.served(), nil)
	})
}

func TestAFailedReplacementDeletesNoSlice(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := run(t)
		r.consulHas("192.0.2.1")
		r.carryBy(func(_ context.Context, request simkube.Request) error {
			if request.Verb == verbCreate {
				return errors.New("over quota")
			}
			return apply(request)
		})
		r.consulHas("2001:db8::1")
		time.Sleep(patience - time.Second)
		fixture.Equal(t, "problems at first", r.problems(), "")
		time.Sleep(2 * time.Second)
		fixture.Says(t, errors.New(r.problems()), "over quota")
		fixture.Equal(t, "endpoints", r.served(), []string{"192.0.2.1"})

		r.carrier.Store(nil)
		time.Sleep(sliceBackoff.Last)
		fixture.Equal(t, "endpoints afterwards", r.served(), []string{"2001:db8::1"})
		fixture.Equal(t, "problems afterwards", r.problems(), "")
	})
}

func TestAWriteThatDoesNotShowIsPacedAndReported(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := run(t)
		r.carryBy(func(context.Context, simkube.Request) error { return nil })
		r.consulHas("192.0.2.1")
		time.Sleep(patience + maxEcho/2)
		fixture.Equal(t, "writes", len(r.verbs()), int(patience/maxEcho)+1)
		fixture.Says(t, errors.New(r.problems()), "webhook")
	})
}

func TestAWatcherThatMayNotWriteDoesNot(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := run(t)
		r.deposed.Store(true)
		r.consulHas("192.0.2.1")
		r.consulLists("db")
		time.Sleep(patience + time.Second)
		fixture.Equal(t, "writes", r.verbs(), nil)
		fixture.Says(t, errors.New(r.problems()), errMayNotWrite.Error())
	})
}
