package rules

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

const (
	// MaxImportNames is how many Consul names one stream may follow.
	MaxImportNames = 10_000
	// ImportHeartbeat is the time between a writer's heartbeats on an Import stream.
	ImportHeartbeat = 2 * time.Second

	maxImportProblems = 20
	maxProblemBytes   = 1024
)

// ErrTooManyImports refuses a name past MaxImportNames.
var ErrTooManyImports = fmt.Errorf("a cluster may import at most %d Consul names", MaxImportNames)

// CleanName returns a Consul name as subscriptions and updates spell it.
func CleanName(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// ImportName checks that Consul can be asked for a clean name. The name is a
// segment of a URL's path.
func ImportName(name string) error {
	switch {
	case name == "":
		return errors.New("the Consul name is empty")
	case len(name) > maxNameBytes:
		return fmt.Errorf("the Consul name %.40q… has %d bytes; the limit is %d", name, len(name), maxNameBytes)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("the Consul name %q is not plain text", name)
	case strings.Contains(name, "/") || strings.Trim(name, ".") == "":
		return fmt.Errorf("the Consul name %q has a slash or only dots, so Consul cannot be asked for it", name)
	}
	return nil
}

// BoundImportStatus cuts a status down to the protocol's limits, in place.
func BoundImportStatus(status *rollcallv1.ImportStatus) *rollcallv1.ImportStatus {
	if len(status.GetProblems()) > maxImportProblems {
		status.Problems = append([]*rollcallv1.ImportProblem(nil), status.GetProblems()[:maxImportProblems]...)
	}
	for _, problem := range status.GetProblems() {
		problem.Service, problem.Message = Clip(problem.GetService(), maxProblemBytes), Clip(problem.GetMessage(), maxProblemBytes)
	}
	return status
}
