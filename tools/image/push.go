package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// destination wants the registry spelled out, so that nothing goes to Docker Hub by accident.
func destination(repository, version string) (name.Tag, error) {
	repository = strings.TrimSuffix(strings.TrimSpace(repository), "/")
	host, path, _ := strings.Cut(repository, "/")
	switch {
	case strings.Contains(repository, "://"):
		return name.Tag{}, fmt.Errorf("IMAGE is %q; leave out the scheme, as in registry.example.com/rollcall", repository)
	case path == "" || host != "localhost" && !strings.ContainsAny(host, ".:"):
		return name.Tag{}, fmt.Errorf("IMAGE is %q; it needs a registry and a repository, as in registry.example.com/rollcall", repository)
	case strings.ContainsAny(path, ":@"):
		return name.Tag{}, fmt.Errorf("IMAGE is %q; leave out the tag or digest, and give a tag as VERSION", repository)
	}
	parsed, err := name.NewRepository(strings.ToLower(host)+"/"+path, name.StrictValidation)
	if err != nil {
		return name.Tag{}, fmt.Errorf("IMAGE is %q: %w", repository, err)
	}
	// Registries allow no plus sign in a tag. Helm replaces it in the same way.
	return parsed.Tag(strings.ReplaceAll(version, "+", "_")), nil
}

// checkPush finds a wrong name or a missing login before minutes are spent on compiling.
func checkPush(repository, version string) error {
	tag, err := destination(repository, version)
	if err != nil {
		return err
	}
	if err := remote.CheckPushPermission(tag, authn.DefaultKeychain, remote.DefaultTransport); err != nil {
		return pushError(tag, err)
	}
	return nil
}

// push sends the layout in dir, and then prints the chart's values for it.
func push(out io.Writer, repository, version, dir string) error {
	tag, err := destination(repository, version)
	if err != nil {
		return err
	}
	index, err := readIndex(dir)
	if err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return pushError(tag, err)
	}
	// Quoted, because YAML reads a tag such as 1.10 or 12e3456 as a number.
	_, err = fmt.Fprintf(out, "image:\n  repository: %q\n  tag: %q\n  digest: %q\n", tag.Context().Name(), tag.TagStr(), digest)
	return err
}

func readIndex(dir string) (v1.ImageIndex, error) {
	entries, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return nil, err
	}
	manifest, err := entries.IndexManifest()
	if err != nil {
		return nil, err
	}
	if len(manifest.Manifests) != 1 {
		return nil, fmt.Errorf("%s has %d entries, not the one that make image writes", dir, len(manifest.Manifests))
	}
	return entries.ImageIndex(manifest.Manifests[0].Digest)
}

func pushError(tag name.Tag, err error) error {
	refusal, ok := errors.AsType[*transport.Error](err)
	if ok && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden) {
		return fmt.Errorf("cannot push to %s: %w\nLog in as a user who may push there: helm registry login --registry-config ~/.docker/config.json %s",
			tag.Context(), err, tag.RegistryStr())
	}
	return fmt.Errorf("cannot push to %s: %w", tag.Context(), err)
}
