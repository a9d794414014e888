package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/testbed/stack"
)

// daemon is a rollcall process. Stop, Kill, Pause, Resume, Restart and Log come
// from stack.Process.
type daemon struct {
	*stack.Daemon
	t *testing.T
}

func (w *world) binary() stack.Binary {
	w.t.Helper()
	path, err := binary()
	check(w.t, err)
	return path
}

// consulEnv points a process at the world's Consul, with every right.
func (w *world) consulEnv() []string {
	return []string{"CONSUL_HTTP_ADDR=" + w.consul.URL, "CONSUL_HTTP_TOKEN=" + w.consul.Token, "CONSUL_CACERT=" + w.consul.CAFile}
}

// writer starts a writer for the world's Consul and waits until it listens.
func (w *world) writer(flags ...string) *daemon {
	w.t.Helper()
	return w.writerWith(w.consulEnv(), flags...)
}

// writerWith is writer with other variables in place of consulEnv.
func (w *world) writerWith(env []string, flags ...string) *daemon {
	w.t.Helper()
	writer, err := w.binary().Writer(w.t.Context(), w.logFile("writer"), env, flags...)
	check(w.t, err)
	return w.supervise(writer)
}

// start runs rollcall in the background with exactly these variables and
// arguments. Set the result's HTTPAddress to use metric.
func (w *world) start(env []string, args ...string) *daemon {
	w.t.Helper()
	process, err := w.binary().Start(w.logFile(args[0]), env, args...)
	check(w.t, err)
	return w.supervise(&stack.Daemon{Process: process})
}

// supervise ends a process with the test, and fails the test if it raced or panicked.
func (w *world) supervise(d *stack.Daemon) *daemon {
	w.t.Cleanup(func() {
		d.Kill()
		name := filepath.Base(d.LogFile)
		if crash := crashIn(d.Log()); crash != "" {
			w.t.Errorf("%s:\n%s", name, crash)
		} else if w.t.Failed() {
			w.t.Logf("%s:\n%s", name, d.Tail())
		}
	})
	return &daemon{Daemon: d, t: w.t}
}

func crashIn(log string) string {
	for _, sign := range []string{"WARNING: DATA RACE", "\npanic: ", "\nfatal error: "} {
		if _, report, found := strings.Cut("\n"+log, sign); found {
			return sign + report[:min(len(report), 8<<10)]
		}
	}
	return ""
}

// result is the outcome of a command that has ended.
type result struct {
	stdout, stderr string
	code           int
}

// run runs rollcall to its end.
func (w *world) run(args ...string) result {
	w.t.Helper()
	return w.runProgram(string(w.binary()), nil, args...)
}

// runProgram runs any program to its end, with extra variables.
func (w *world) runProgram(path string, env []string, args ...string) result {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append(append(stack.Environ(), "GORACE=atexit_sleep_ms=0"), env...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil || crashIn(stderr.String()) != "" {
		w.t.Fatalf("%s: %v\n%s%s", cmd, err, &stdout, &stderr)
	}
	return result{stdout: stdout.String(), stderr: stderr.String(), code: cmd.ProcessState.ExitCode()}
}

// tool returns the path of a program that scripts/tool knows.
func (w *world) tool(name string) string {
	w.t.Helper()
	path, err := stack.Tool(w.t.Context(), name)
	check(w.t, err)
	return path
}

// stop sends SIGTERM and expects exit status 0.
func (d *daemon) stop() {
	d.t.Helper()
	check(d.t, d.Stop())
}

// restart kills the process if it runs and starts it again, on the same ports.
func (d *daemon) restart() {
	d.t.Helper()
	check(d.t, d.Restart())
	if d.Address != "" {
		check(d.t, d.Await(d.t.Context(), stack.Listening(d.Address)))
	}
}

// awaitLog waits for one line of the log that has all the parts.
func (d *daemon) awaitLog(parts ...string) {
	d.t.Helper()
	eventually(d.t, func() error {
		if d.countLog(parts...) == 0 {
			return fmt.Errorf("no line of %s has all of %q", filepath.Base(d.LogFile), parts)
		}
		return nil
	})
}

// countLog counts the lines of the log that have all the parts.
func (d *daemon) countLog(parts ...string) (count int) {
	for line := range strings.Lines(d.Log()) {
		if containsAll(line, parts...) {
			count++
		}
	}
	return count
}

func containsAll(text string, parts ...string) bool {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return false
		}
	}
	return true
}

// get fetches a path from the process's HTTP server.
func (d *daemon) get(path string) (status int, body string, err error) {
	client := http.Client{Timeout: patience}
	response, err := client.Get("http://" + d.HTTPAddress + path)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	return response.StatusCode, string(content), err
}

// metric sums the series of a metric that have all the labels, each given as
// name="value". It is 0 if there is none.
func (d *daemon) metric(name string, labels ...string) (sum float64) {
	d.t.Helper()
	var body string
	eventually(d.t, func() (err error) {
		_, body, err = d.get("/metrics")
		return err
	})
	for line := range strings.Lines(body) {
		if (strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")) && containsAll(line, labels...) {
			fields := strings.Fields(line)
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			check(d.t, err)
			sum += value
		}
	}
	return sum
}

// counts is a condition: a metric has reached a value.
func (d *daemon) counts(name string, atLeast float64, labels ...string) func() error {
	return func() error {
		if got := d.metric(name, labels...); got < atLeast {
			return fmt.Errorf("%s%v is %v, want %v or more", name, labels, got, atLeast)
		}
		return nil
	}
}
