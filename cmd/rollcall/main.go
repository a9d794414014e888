// Command rollcall keeps the Consul catalog equal to the Services of any number
// of Kubernetes clusters.
package main

import "os"

func main() {
	tuneGC()
	if len(os.Args) > 1 && (os.Args[1] == "plan" || os.Args[1] == "explain") {
		delayGC()
	}
	os.Exit(run(os.Args[1:], os.Stdout, os.Stderr))
}
