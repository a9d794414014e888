package logonce_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/logonce"
)

// logged treats each letter as a cause, and returns those that were new.
func logged(causes *logonce.Causes, letters string) (first string) {
	for letter := range strings.SplitSeq(letters, "") {
		if causes.First(letter) {
			first += letter
		}
	}
	return first
}

func TestOnlyNewCausesAreLogged(t *testing.T) {
	for _, test := range []struct {
		limit        int
		causes, want string
	}{
		{0, "aababca", "abc"},
		{1, "aabbaa", "aba"},
		{2, "ababcca", "abca"},
	} {
		if got := logged(&logonce.Causes{Limit: test.limit}, test.causes); got != test.want {
			t.Errorf("with limit %d, %q logs %q; want %q", test.limit, test.causes, got, test.want)
		}
	}
}

func TestResetForgets(t *testing.T) {
	var causes logonce.Causes
	logged(&causes, "aba")
	if !causes.Any() || causes.Len() != 2 {
		t.Errorf("before Reset: Any %t, Len %d", causes.Any(), causes.Len())
	}
	causes.Reset()
	if causes.Any() || logged(&causes, "aba") != "ab" {
		t.Error("a cause outlived Reset")
	}
}

func TestMemoryIsBounded(t *testing.T) {
	var causes logonce.Causes
	most := 0
	for i := range 100 {
		causes.First(fmt.Sprint(i))
		most = max(most, causes.Len())
	}
	if most != 16 {
		t.Errorf("it remembered up to %d causes, want 16", most)
	}
}

func TestNumbersDoNotMakeACauseNew(t *testing.T) {
	reset := logonce.Of(errors.New("read from port 40112: reset after 9s"))
	if again := logonce.OfText("read from port 513: reset after 120s"); again != reset {
		t.Errorf("%q differs from %q", again, reset)
	}
	if other := logonce.OfText("read from port 40112: timeout after 9s"); other == reset {
		t.Errorf("a timeout and a reset are both %q", reset)
	}
}
