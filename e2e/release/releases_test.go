// Package release checks the working tree against earlier releases, which it
// builds from the repository's history.
package release

// releases lists the guarded releases by their full commit hashes.
var releases = []string{
	"cee6f35479f0bbaefa3cf1b70653fd1d6bb8be07",
}
