package kube

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
)

// GrantIn sets the rights that a ServiceAccount of the namespace home has in one
// namespace, in place of earlier grants there.
func (c *Cluster) GrantIn(ctx context.Context, namespace, home, account string, rules ...rbacv1.PolicyRule) error {
	meta := named(home + "-" + account)
	if _, err := upsert(ctx, c.Client.RbacV1().Roles(namespace), &rbacv1.Role{ObjectMeta: meta, Rules: rules}); err != nil {
		return err
	}
	_, err := upsert(ctx, c.Client.RbacV1().RoleBindings(namespace), &rbacv1.RoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: home, Name: account}},
	})
	return err
}
