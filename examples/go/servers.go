package main

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

type server struct {
	host string
	port uint16
	up   bool
}

var dnsLabel = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

// readServers refuses the whole file for one bad line. To skip the line would remove its instance.
func readServers(path string) (map[string][]server, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	servers := map[string][]server{}
	for i, line := range strings.Split(strings.TrimPrefix(string(content), "\uFEFF"), "\n") {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(strings.ToLower(line))
		if len(fields) == 0 {
			continue
		}
		name := fields[0]
		s, ok := parseServer(fields[len(fields)-1])
		if !ok || len(fields) != 2 || !dnsLabel.MatchString(name) {
			return nil, fmt.Errorf("%s:%d: want a DNS label and HOST:PORT, got %q", path, i+1, strings.TrimSpace(line))
		}
		if !slices.Contains(servers[name], s) {
			servers[name] = append(servers[name], s)
		}
	}
	return servers, nil
}

func parseServer(address string) (s server, ok bool) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		return server{}, false
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	return server{host: host, port: uint16(port)}, err == nil && host != ""
}

// checkAll dials every server at once, and returns a copy that says which are up.
func checkAll(servers map[string][]server) map[string][]server {
	var dialing sync.WaitGroup
	checked := map[string][]server{}
	for name := range servers {
		list := slices.Clone(servers[name])
		for i := range list {
			dialing.Go(func() { list[i].up = list[i].accepts() })
		}
		checked[name] = list
	}
	dialing.Wait()
	return checked
}

func (s server) accepts() bool {
	conn, err := net.DialTimeout("tcp", net.JoinHostPort(s.host, fmt.Sprint(s.port)), time.Second)
	if err != nil {
		return false
	}
	conn.Close()
	return true
}
