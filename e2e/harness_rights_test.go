package e2e

import (
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// tenant is a ServiceAccount that has no rights but those it is given in single namespaces.
type tenant struct {
	home       *cluster
	kubeconfig string
}

func (c *cluster) tenant() tenant { return tenant{home: c, kubeconfig: c.account("tenant")} }

func (a tenant) config() *rest.Config {
	config, err := clientcmd.BuildConfigFromFlags("", a.kubeconfig)
	check(a.home.world.t, err)
	return config
}

func permit(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

// roleToSync is the least that a watcher needs in a namespace, and more.
func roleToSync(more ...rbacv1.PolicyRule) []rbacv1.PolicyRule {
	return append(more, permit("", "services", "list", "watch"), permit("discovery.k8s.io", "endpointslices", "list", "watch"))
}

// grant replaces the tenant's rights in a namespace, and waits until the API server goes by them.
func (a tenant) grant(in *cluster, rules ...rbacv1.PolicyRule) {
	t := in.world.t
	t.Helper()
	check(t, in.GrantIn(t.Context(), in.namespace, a.home.namespace, "tenant", rules...))
	client, err := kubernetes.NewForConfig(a.config())
	check(t, err)
	question := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: in.namespace}}
	var want []string
	for _, rule := range rules {
		want = append(want, fmt.Sprint(rule.Verbs, rule.Resources))
	}
	eventually(t, func() error {
		answer, err := client.AuthorizationV1().SelfSubjectRulesReviews().Create(t.Context(), question, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		var got []string
		for _, rule := range answer.Status.ResourceRules {
			if !slices.Contains(rule.APIGroups, authorizationv1.GroupName) && !slices.Contains(rule.APIGroups, "authentication.k8s.io") {
				got = append(got, fmt.Sprint(rule.Verbs, rule.Resources))
			}
		}
		return sameSet("the rights in "+in.namespace, want, got)
	})
}

func (c *cluster) uidOfNamespace(name string) string {
	c.world.t.Helper()
	namespace, err := c.Client.CoreV1().Namespaces().Get(c.world.t.Context(), name, metav1.GetOptions{})
	check(c.world.t, err)
	return string(namespace.UID)
}
