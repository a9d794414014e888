// Command image packs static rollcall binaries into an OCI image, and pushes it. It
// needs no container engine and no base image. make image and make push call it.
package main

import (
	"errors"
	"fmt"
	"os"
)

const usage = `usage:
  image build DIR VERSION SECONDS BINARY...  write an OCI layout, dated SECONDS after 1970
  image check REPOSITORY VERSION             check that a push would be allowed
  image push REPOSITORY VERSION DIR          push a layout, and print the chart's values for it`

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) >= 5 && args[0] == "build":
		return build(args[1], args[2], args[3], args[4:])
	case len(args) == 3 && args[0] == "check":
		return checkPush(args[1], args[2])
	case len(args) == 4 && args[0] == "push":
		return push(os.Stdout, args[1], args[2], args[3])
	}
	return errors.New(usage)
}
