package rules

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

// Plural gives "1 instance" or "2 instances".
func Plural[N int | uint32 | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// TimeText gives a time as messages and tables show it.
func TimeText(t *timestamppb.Timestamp) string { return t.AsTime().UTC().Format(time.RFC3339) }

// Some names the first few of total items, as in "a, b and 3 more". items may lack the later ones.
func Some(items []string, few, total int) string {
	named := items[:min(len(items), few)]
	if more := total - len(named); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(named, ", "), more)
	}
	return strings.Join(named, ", ")
}
