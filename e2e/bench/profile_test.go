package bench

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var profiles = flag.String("profiles", "", "write CPU and heap profiles of both services and Consul under this `directory`; slows them")

// profileCount keeps the files of several runs apart.
var profileCount atomic.Int64

// profiler takes one profile after another, since nobody knows how long a phase will last.
// The files are BENCHMARK/PHASE-PROCESS-N.cpu and .heap, and pprof adds up those that it is given.
type profiler struct {
	b         *testing.B
	phaseName atomic.Pointer[string]
	stopped   atomic.Bool
	running   sync.WaitGroup
}

func newProfiler(b *testing.B) *profiler {
	p := &profiler{b: b}
	p.phase("start")
	return p
}

// phase names the profiles that begin from now on.
func (p *profiler) phase(name string) { p.phaseName.Store(&name) }

// follow profiles a process until finish, if the flag asks for that.
func (p *profiler) follow(process, address string) {
	p.followAt(process, "http://"+address, http.DefaultClient)
}

// followAt is follow for a process that may serve TLS.
func (p *profiler) followAt(process, url string, client *http.Client) {
	if *profiles == "" {
		return
	}
	dir := filepath.Join(*profiles, p.b.Name())
	check(p.b, os.MkdirAll(dir, 0o755))
	p.running.Go(func() {
		// A process fails to answer while it starts or restarts. Only one that never answers is at fault.
		for answered := false; ; time.Sleep(10 * time.Millisecond) {
			name := fmt.Sprintf("%s-%s-%04d", *p.phaseName.Load(), process, profileCount.Add(1))
			err := saveProfiles(client, url, filepath.Join(dir, name))
			answered = answered || err == nil
			if !p.stopped.Load() {
				continue
			}
			if !answered {
				p.b.Logf("no profile of the %s: %v", process, err)
			}
			return
		}
	})
}

// finish waits for the profiles that are being taken.
func (p *profiler) finish() {
	p.stopped.Store(true)
	p.running.Wait()
}

func saveProfiles(client *http.Client, url, path string) error {
	if err := download(client, url+"/debug/pprof/profile?seconds=2", path+".cpu"); err != nil {
		return err
	}
	return download(client, url+"/debug/pprof/heap", path+".heap")
}

func download(client *http.Client, url, file string) error {
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return os.WriteFile(file, body, 0o644)
}
