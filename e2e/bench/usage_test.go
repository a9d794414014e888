package bench

import (
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/rollcall/rollcall/internal/testbed/stack"
)

// meter returns a function that gives each process's percentage of a core since now.
func meter(b *testing.B, processes ...*stack.Process) func() []float64 {
	start, before := time.Now(), make([]float64, len(processes))
	for i, process := range processes {
		before[i] = cpuSeconds(b, process)
	}
	return func() (percents []float64) {
		for i, process := range processes {
			percents = append(percents, 100*(cpuSeconds(b, process)-before[i])/time.Since(start).Seconds())
		}
		return percents
	}
}

func cpuSeconds(b *testing.B, process *stack.Process) float64 {
	proc, err := procfs.NewProc(process.PID())
	check(b, err)
	stat, err := proc.Stat()
	check(b, err)
	return stat.CPUTime()
}

// peakMB is the most resident memory that a process has had.
func peakMB(b *testing.B, process *stack.Process) uint64 {
	proc, err := procfs.NewProc(process.PID())
	check(b, err)
	status, err := proc.NewStatus()
	check(b, err)
	return status.VmHWM / 1e6
}

// availableMB is the memory that the machine can still give out.
func availableMB(b *testing.B) uint64 {
	fs, err := procfs.NewDefaultFS()
	check(b, err)
	info, err := fs.Meminfo()
	check(b, err)
	return *info.MemAvailableBytes / 1e6
}
