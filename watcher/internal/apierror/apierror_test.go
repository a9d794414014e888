package apierror_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/url"
	"strings"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rollcall/rollcall/watcher/internal/apierror"
)

func TestEachErrorGetsItsAdviceAndStaysWrapped(t *testing.T) {
	nodes := schema.GroupResource{Resource: "nodes"}
	for advice, cause := range map[string]error{
		`RBAC permission "list" on nodes`: apierrors.NewForbidden(nodes, "", errors.New("no rule")),
		"refuses the credentials":         apierrors.NewUnauthorized("expired"),
		"certificate authority in":        &url.Error{Op: "Get", Err: &tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}}},
		"version 1.21 or later":           apierrors.NewNotFound(nodes, ""),
		"the API server's health":         apierrors.NewServiceUnavailable("no etcd"),
		"the API server is running":       &url.Error{Op: "Get", Err: syscall.ECONNREFUSED},
	} {
		err := apierror.Explain("list", "nodes", cause)
		if !errors.Is(err, cause) || !strings.HasPrefix(err.Error(), "cannot list nodes: ") || !strings.Contains(err.Error(), advice) {
			t.Errorf("got %q, want it to wrap %q and say %q", err, cause, advice)
		}
	}
}

func TestSuccessStaysNil(t *testing.T) {
	if err := apierror.Explain("list", "nodes", nil); err != nil {
		t.Errorf("got %v", err)
	}
}
