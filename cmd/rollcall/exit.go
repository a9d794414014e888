package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall/rollcall/internal/output"
)

// Exit codes other than 0.
const (
	exitFailure   = 1
	exitUsage     = 2 // a bad flag, variable or argument
	exitAttention = 3 // the command worked, and what it printed needs attention
	exitNotFound  = 4 // no such cluster or Service
)

// exitError chooses the exit code. With a nil err, nothing more is printed.
type exitError struct {
	code int
	err  error
}

func (e exitError) Unwrap() error { return e.err }

func (e exitError) Error() string {
	if e.err == nil {
		return ""
	}
	return e.err.Error()
}

// usageError marks err, which must not be nil, as a fault in the command line.
func usageError(err error) error { return exitError{code: exitUsage, err: err} }

// report prints a command's error and returns the exit code.
func report(cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	code := exitCode(err)
	message := strings.TrimSpace(err.Error())
	if code != exitUsage {
		if message != "" {
			output.Line(cmd.ErrOrStderr(), "rollcall: %s", message)
		}
		return code
	}
	// Only usage errors may span lines. They quote nothing but the user's own
	// input, so nobody else can forge a line of output.
	for line := range strings.SplitSeq("rollcall: "+strings.ReplaceAll(message, "\t", "  "), "\n") {
		output.Line(cmd.ErrOrStderr(), "%s", line)
	}
	output.Line(cmd.ErrOrStderr(), "See '%s --help'.", cmd.CommandPath())
	return code
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	if status.Code(err) == codes.NotFound {
		return exitNotFound
	}
	return exitFailure
}
