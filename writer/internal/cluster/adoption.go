package cluster

import (
	"context"
	"strings"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// adopter is the state of an adoption, which lasts until every matched instance
// is marked or removed: one round, unless writes fail.
type adopter struct {
	pending, begun bool
	matched        map[string][]*catalog.Stored
}

// adoptionFor returns where a cluster looks for instances of consul-k8s, and
// whether it has yet to adopt them. Another node or tag is another adoption, so
// that a first start with the wrong one can be corrected.
func adoptionFor(hello *rollcallv1.Hello, layout plan.Layout, done record.Adoption) (adoption record.Adoption, pending bool) {
	tag := hello.GetAdoption().GetSyncTag()
	if tag == "" || tag == done.Tag && strings.EqualFold(layout.First, done.Node) {
		return done, false
	}
	return record.Adoption{Node: layout.First, Tag: tag}, true
}

// adopt matches what is still to be adopted, for the next round to write.
func (l *Loop) adopt(ctx context.Context) error {
	a := &l.adopter
	if !a.pending {
		return nil
	}
	if !a.begun {
		a.begun = true
		l.beginAdoption()
	}
	var leftovers []*catalog.Stored
	if a.matched, leftovers = plan.Match(l.adoptable(), l.want); len(a.matched) > 0 {
		return nil
	}
	if err := l.update(ctx, func(rec *record.Record) { rec.Adopted = l.adoption }); err != nil {
		return err
	}
	if a.pending = false; l.adoption.Index != 0 {
		l.log.Info("adopted the instances of consul-k8s", "node", l.adoption.Node, "leftovers", len(leftovers))
	}
	return nil
}
