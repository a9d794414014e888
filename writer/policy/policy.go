// Package policy limits which clusters a writer admits, and what each may register and import.
package policy

import (
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"time"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/reload"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer"
)

// File is a policy that is reloaded when its file changes. An invalid edit
// leaves the last valid policy in force.
type File struct{ rules *reload.Value[*Rules] }

// Open loads a policy file.
func Open(log *slog.Logger, path string) (*File, error) {
	rules, err := reload.Load(log, func(contents [][]byte) (*Rules, error) { return parse(contents[0]) }, path)
	if err != nil {
		return nil, fmt.Errorf("the policy file %s: %w", path, err)
	}
	return &File{rules: rules}, nil
}

// Rules returns what the file says now. It is the same pointer until that changes.
func (f *File) Rules() *Rules { return f.rules.Get() }

// Admit is a writer.Config.Admit.
func (f *File) Admit(hello *rollcallv1.Hello) (writer.Grant, error) {
	id := hello.GetClusterId()
	rule := f.Rules().ruleFor(id)
	if rule == nil {
		return writer.Grant{}, unlisted(id)
	}
	if err := rule.check(hello); err != nil {
		return writer.Grant{}, fmt.Errorf("the writer's policy for clusters %q %w", rule.Match, err)
	}
	grant := writer.Grant{MaxInstances: int(rule.MaxInstances)}
	if rule.ServiceNames != nil {
		grant.AllowsName = func(namespace, name string) bool { return rule.ServiceNames.in(namespace).matcher(id)(name) }
	}
	if len(rule.DenyTags) > 0 {
		denied := rule.DenyTags.matcher(id)
		// Some consumers trim a tag before they read it.
		grant.DeniesTag = func(tag string) bool { return denied(strings.TrimSpace(tag)) }
	}
	return grant, nil
}

// AdmitImports is a writer.Config.AdmitImports.
func (f *File) AdmitImports(clusterID string) (allowsName func(string) bool, err error) {
	rule := f.Rules().ruleFor(clusterID)
	if rule == nil {
		return nil, unlisted(clusterID)
	}
	if len(rule.ImportNames) == 0 {
		return nil, fmt.Errorf("the writer's policy for clusters %q has no importNames, so they may import nothing; list the names in its --policy-file", rule.Match)
	}
	return rule.ImportNames.matcher(clusterID), nil
}

func unlisted(clusterID string) error {
	return fmt.Errorf("the writer's policy lists no cluster that matches %q; add one to its --policy-file", clusterID)
}

// Rules is one version of a policy. The first rule that matches a cluster
// decides, and a cluster that none matches is denied.
type Rules struct{ clusters []rule }

// Agree reports whether two versions treat a cluster alike.
func (r *Rules) Agree(other *Rules, clusterID string) bool {
	return r == other || reflect.DeepEqual(r.ruleFor(clusterID), other.ruleFor(clusterID))
}

func (r *Rules) ruleFor(clusterID string) *rule {
	for i, rule := range r.clusters {
		if rule.Match.expand(clusterID).matches(clusterID) {
			return &r.clusters[i]
		}
	}
	return nil
}

// rule limits the clusters that it matches. A field that is left out limits
// nothing, except that without ImportNames nothing may be imported.
type rule struct {
	Match        pattern    `yaml:"match"`
	ServiceNames patterns   `yaml:"serviceNames"`
	DenyTags     patterns   `yaml:"denyTags"`
	ImportNames  patterns   `yaml:"importNames"`
	NodeNames    patterns   `yaml:"nodeNames"`
	MaxInstances count      `yaml:"maxInstances"`
	Lease        leaseLimit `yaml:"lease"`
}

func (r *rule) check(hello *rollcallv1.Hello) error {
	node, id := hello.GetNodeName(), hello.GetClusterId()
	own := node == "" || strings.EqualFold(node, rules.DefaultNode(id))
	if r.NodeNames != nil && !own && !r.NodeNames.matcher(id)(node) {
		return fmt.Errorf("does not allow the node %q; leave --consul-node-name unset, or match nodeNames %q", node, r.NodeNames)
	}
	return r.Lease.check(hello.GetLease())
}

type leaseLimit struct {
	MaxTTL         duration      `yaml:"maxTTL"`
	OnStale        []staleAction `yaml:"onStale"`
	MaxExpireAfter duration      `yaml:"maxExpireAfter"`
}

func (l leaseLimit) check(lease *rollcallv1.LeasePolicy) error {
	ttl, expireAfter := lease.GetTtl().AsDuration(), lease.GetExpireAfter().AsDuration()
	maxTTL, maxExpireAfter := time.Duration(l.MaxTTL), time.Duration(l.MaxExpireAfter)
	switch action := staleActions[lease.GetOnStale()]; {
	case maxTTL != 0 && ttl > maxTTL:
		return fmt.Errorf("allows a --lease-ttl of at most %s, not %s", maxTTL, ttl)
	case l.OnStale != nil && !l.allows(action):
		return fmt.Errorf("allows --on-stale to be one of %s, not %s", l.OnStale, action)
	case maxExpireAfter != 0 && expireAfter == 0:
		return fmt.Errorf("allows an --expire-after of at most %s, not 0, which is never", maxExpireAfter)
	case maxExpireAfter != 0 && expireAfter > maxExpireAfter:
		return fmt.Errorf("allows an --expire-after of at most %s, not %s", maxExpireAfter, expireAfter)
	}
	return nil
}

// allows treats "keep" as permitting "auto" too, since auto keeps the checks until other clusters can take over.
func (l leaseLimit) allows(action staleAction) bool {
	return slices.Contains(l.OnStale, action) || action == "auto" && slices.Contains(l.OnStale, "keep")
}
