package transcript

import (
	"fmt"
	"regexp"
	"strconv"
)

// A hold needs more than ten Services. So that they fit on one line, in input
// and in output, job-{01..11} stands for job-01 to job-11.
var (
	rangeLine    = regexp.MustCompile(`^(.*)\{(\d\d)\.\.(\d\d)\}(.*)$`)
	numberedLine = regexp.MustCompile(`^(.*?[a-z]-)(\d\d)( .*|)$`)
)

func expandRange(line string) []string {
	match := rangeLine.FindStringSubmatch(line)
	if match == nil {
		return []string{line}
	}
	first, _ := strconv.Atoi(match[2]) // the pattern allows only digits
	last, _ := strconv.Atoi(match[3])
	var lines []string
	for n := first; n <= last; n++ {
		lines = append(lines, fmt.Sprintf("%s%02d%s", match[1], n, match[4]))
	}
	return lines
}

// foldRanges joins neighbouring lines that differ only in a number that counts up.
func foldRanges(lines []string) (folded []string) {
	for len(lines) > 0 {
		line, length := foldFirstRange(lines)
		folded, lines = append(folded, line), lines[length:]
	}
	return folded
}

func foldFirstRange(lines []string) (line string, length int) {
	match := numberedLine.FindStringSubmatch(lines[0])
	if match == nil {
		return lines[0], 1
	}
	first, _ := strconv.Atoi(match[2]) // the pattern allows only digits
	for length < len(lines) && lines[length] == fmt.Sprintf("%s%02d%s", match[1], first+length, match[3]) {
		length++
	}
	if length == 1 {
		return lines[0], 1
	}
	return fmt.Sprintf("%s{%02d..%02d}%s", match[1], first, first+length-1, match[3]), length
}
