// Package apierror adds advice for an operator to the API server's errors.
package apierror

import (
	"crypto/tls"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Explain says which request failed and what to do about it. The verb and the
// resource are spelled as in an RBAC rule.
func Explain(verb, resource string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot %s %s: %w; %s", verb, resource, err, cure(verb, resource, err))
}

func cure(verb, resource string, err error) string {
	var (
		untrusted *tls.CertificateVerificationError
		answer    apierrors.APIStatus
	)
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Sprintf("grant the watcher's account the RBAC permission %q on %s", verb, resource)
	case apierrors.IsUnauthorized(err):
		return "the API server refuses the credentials: check the user in --kubeconfig, or the pod's ServiceAccount token"
	case errors.As(err, &untrusted):
		return "check the server and its certificate authority in --kubeconfig"
	case apierrors.IsNotFound(err):
		return "check that it exists, and that --kubeconfig names a Kubernetes API server of version 1.21 or later"
	case errors.As(err, &answer):
		return "check the API server's health"
	default:
		return "check that the API server is running, and that --kubeconfig has its address"
	}
}

// In names a resource within a namespace, for Explain. The empty namespace is all of them.
func In(namespace, resource string) string {
	if namespace == "" {
		return resource
	}
	return resource + " in the namespace " + namespace
}
