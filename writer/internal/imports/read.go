package imports

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/consul"
)

const (
	// readTimeout includes the wait for a connection, and for a rate limit to pass.
	readTimeout = 30 * time.Second
	// trustRightsFor is how long an answer that has lost nothing counts as whole without
	// a question. ACLs may be hiding instances that came later.
	trustRightsFor = time.Minute
)

// reader reads one topic, and finds out whether ACLs hid a part where Consul does not say.
type reader struct {
	consul *consul.Client
	name   string
	// allowedAt is when the token was last known to see all of the topic.
	allowedAt time.Time
}

// read returns the topic's next state. If the read fails, that is the last one, doubted.
func (r *reader) read(ctx context.Context, last *state) *state {
	next, whole, err := r.readAfter(ctx, last)
	switch {
	case err != nil:
		return last.withDoubt(unreadable, "the writer cannot read Consul: "+rules.ErrorText(err))
	case !whole:
		return next.withDoubt(filtered, "Consul's ACLs may be hiding a part, so nothing is removed; the writer's token needs "+consul.ImportRights)
	}
	return next
}

// readAfter costs one request while a whole state loses nothing. ACLs can make an
// answer lose something, but never gain.
func (r *reader) readAfter(ctx context.Context, last *state) (next *state, whole bool, _ error) {
	if last == nil || last.doubt != nil {
		return r.readBetweenQuestions(ctx)
	}
	next, visibility, err := r.ask(ctx)
	switch {
	case err != nil || visibility != consul.Unstated:
		return next, visibility == consul.Whole, err
	case !next.covers(last):
		return r.readBetweenQuestions(ctx)
	case time.Since(r.allowedAt) < trustRightsFor:
		return next, true, nil
	}
	whole, err = r.mayRead(ctx)
	return next, whole, err
}

// readBetweenQuestions asks for the token's rights both before and after a read. With
// one question, a token that is mended or broken between the two requests would make
// a filtered answer pass for whole.
func (r *reader) readBetweenQuestions(ctx context.Context) (next *state, whole bool, _ error) {
	allowed, questionErr := r.mayRead(ctx)
	next, visibility, err := r.ask(ctx)
	switch {
	case err != nil || visibility != consul.Unstated:
		return next, visibility == consul.Whole, err
	case !allowed:
		return next, false, questionErr
	}
	whole, err = r.mayRead(ctx)
	return next, whole, err
}

func (r *reader) mayRead(ctx context.Context) (bool, error) {
	allowed, err := r.consul.MayRead(ctx, r.name)
	if allowed {
		r.allowedAt = time.Now()
	}
	return allowed, err
}

func (r *reader) ask(ctx context.Context) (*state, consul.Visibility, error) {
	if r.name == listOfNames {
		tags, visibility, err := r.consul.Names(ctx)
		return stateOfNames(tags), visibility, err
	}
	members, visibility, err := r.consul.Members(ctx, r.name)
	return stateOfMembers(members), visibility, err
}
