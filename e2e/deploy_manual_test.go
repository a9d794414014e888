package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^```\\w+\n(.*?)^```$")
	nextHeading = regexp.MustCompile(`(?m)^##+ `)
)

func readText(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return string(content)
}

// documented returns the code blocks between a heading of a page in docs/ and the next.
func documented(t *testing.T, page, heading string) (blocks []string) {
	t.Helper()
	_, section, _ := strings.Cut(readText(t, "../docs/"+page), "# "+heading+"\n")
	for _, match := range codeBlock.FindAllStringSubmatch(nextHeading.Split(section, 2)[0], -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("%s has no code under %q", page, heading)
	}
	return blocks
}

// terminal returns a way to run scripts in the world's directory, with deploy/
// at hand, and rollcall and the tools on PATH.
func (w *world) terminal(env []string, tools ...string) func(script string) result {
	w.t.Helper()
	bin := w.t.TempDir()
	check(w.t, os.Symlink(string(w.binary()), filepath.Join(bin, "rollcall")))
	for _, name := range tools {
		check(w.t, os.Symlink(w.tool(name), filepath.Join(bin, name)))
	}
	deploy, err := filepath.Abs("../deploy")
	check(w.t, err)
	check(w.t, os.Symlink(deploy, filepath.Join(w.dir, "deploy")))
	env = append(env, "HOME="+w.dir, "PATH="+bin+":"+os.Getenv("PATH"))
	return func(script string) result {
		w.t.Helper()
		return w.runProgram("sh", env, "-ec", "cd\n"+script)
	}
}
