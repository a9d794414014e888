package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// cli returns a way to run commands against a writer, each with the flags.
func (w *world) cli(writer string, flags ...string) func(args ...string) result {
	return func(args ...string) result {
		w.t.Helper()
		return w.run(slices.Concat(args, []string{"--writer", writer}, flags)...)
	}
}

// is is a condition: the command exited with the code and printed all the
// parts. Runs of white space count as one space.
func (r result) is(code int, parts ...string) error {
	if r.code != code || !containsAll(strings.Join(strings.Fields(r.stdout+r.stderr), " "), parts...) {
		return fmt.Errorf("want exit code %d and %q, got %d and:\n%s%s", code, parts, r.code, r.stdout, r.stderr)
	}
	return nil
}

// exits ends the test unless is holds.
func (r result) exits(t *testing.T, code int, parts ...string) result {
	t.Helper()
	check(t, r.is(code, parts...))
	return r
}

// decoded reads what a command printed with --output json.
func decoded[T any, Message interface {
	*T
	proto.Message
}](t *testing.T, r result) Message {
	t.Helper()
	message := Message(new(T))
	if err := protojson.Unmarshal([]byte(r.stdout), message); err != nil {
		t.Fatalf("%v in:\n%s%s", err, r.stdout, r.stderr)
	}
	return message
}

// listedAddresses reads what `instances --output json` printed.
func listedAddresses(t *testing.T, r result) (addresses []string) {
	t.Helper()
	for _, instance := range decoded[rollcallv1.ListInstancesResponse](t, r).GetInstances() {
		addresses = append(addresses, instance.GetAddress())
	}
	return addresses
}

// answers is a condition: a path of the process's HTTP server has the status.
func (d *daemon) answers(path string, want int) func() error {
	return func() error {
		status, body, err := d.get(path)
		if err == nil && status != want {
			return fmt.Errorf("%s answers %d %q, want %d", path, status, body, want)
		}
		return err
	}
}

// leave ends the stream cleanly, and waits until the writer has too.
func (s *stream) leave() {
	s.t.Helper()
	check(s.t, s.CloseSend())
	if end := s.awaitEnd(); end.Message() != "EOF" {
		s.t.Fatalf("the stream ended with %v", end)
	}
}
