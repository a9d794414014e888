//go:build !race

package stack

// RaceDetector tells whether this program was built with -race.
const RaceDetector = false
