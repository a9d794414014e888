package migration

import (
	"context"
	"fmt"
	"slices"

	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
)

// unseenNames sorts the wanted names by whether ACLs hid instances of them.
type unseenNames struct {
	// listed is Consul's list of the suspects' folded names and tags. Before Consul 1.20.2 it covers hidden nodes too.
	listed map[string][]string
	// wary is set before a first sync or an adoption, if ACLs may hide anything. Only then do the warnings
	// cover instances that may be harmless.
	wary bool

	// hidden are the names that are listed with the tag, although no readable instance has the tag.
	hidden []string
	// partly are the other names for which Consul says that it left out instances.
	partly []string
	// doubtful are the names for which Consul may have left out instances without saying so.
	doubtful []string
}

// byFoldedName joins the spellings of a name, which Consul lists apart and reads as one.
func byFoldedName(tags map[string][]string) map[string][]string {
	folded := make(map[string][]string, len(tags))
	for name, its := range tags {
		name = catalog.Fold(name)
		folded[name] = append(folded[name], its...)
	}
	return folded
}

// worthReading reports whether to read a name's instances. While wary it ignores the list, which may
// lack what is on hidden nodes.
func (u *unseenNames) worthReading(name, tag string) bool {
	return consul.Listable(name) && (u.wary || slices.Contains(u.listed[catalog.Fold(name)], tag))
}

func (u *unseenNames) add(name, tag string, seen []consul.Placed, filtered bool) {
	tagged := slices.Contains(u.listed[catalog.Fold(name)], tag)
	switch {
	case tagged && !slices.ContainsFunc(seen, func(instance consul.Placed) bool { return slices.Contains(instance.Tags, tag) }):
		u.hidden = append(u.hidden, name)
	case !u.wary:
	case filtered:
		u.partly = append(u.partly, name)
	case tagged || !u.listsServers():
		u.doubtful = append(u.doubtful, name)
	}
}

// listsServers is false if the list leaves out hidden nodes, or the token may not read the servers' service.
func (u *unseenNames) listsServers() bool {
	_, listed := u.listed[consul.ServersService]
	return listed
}

// warnings says what the search for other syncers could not see.
func (u *unseenNames) warnings(ctx context.Context, client *consul.Client) ([]string, error) {
	const advice = `If consul-k8s syncs them with this cluster's tag, it will delete this cluster's instances of those names. ` +
		`To find out, run plan against a writer whose token also has node_prefix "" { policy = "read" }.`
	if names := slices.Concat(u.hidden, u.partly); len(names) > 0 {
		return []string{fmt.Sprintf("The plan could not see everything: %d of this cluster's names, such as %q, have instances on nodes that the writer's token may not read. %s",
			len(names), slices.Min(names), advice)}, nil
	}
	if len(u.doubtful) == 0 {
		return nil, nil
	}
	example := slices.Min(u.doubtful)
	if silent, err := client.FiltersSilently(ctx); !silent {
		return nil, err
	}
	// If MayRead fails, the warning stands.
	if !u.listsServers() {
		if readsAll, err := client.MayRead(ctx, example); err == nil && readsAll {
			return nil, nil
		}
	}
	return []string{fmt.Sprintf("The plan could not see everything: the writer's token may not read all nodes, and this Consul does not say what it leaves out. "+
		"%d of this cluster's names, such as %q, may have further instances. %s", len(u.doubtful), example, advice)}, nil
}
