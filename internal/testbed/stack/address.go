package stack

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"syscall"
)

// Ports come from below the ephemeral range, so no outgoing connection takes
// one while its server restarts. Each is claimed by binding a twin UDP port,
// which other processes see and the kernel frees when this one ends.
const (
	firstPort = 10000
	portCount = 11000
)

var claims struct {
	sync.Mutex
	twins []net.PacketConn
}

// Port returns a free loopback port that no other user of this package gets
// while this process lives. It panics if there is none.
func Port() int {
	var err error
	for range 1000 {
		port := firstPort + rand.N(portCount)
		if err = claim(port); err == nil {
			return port
		}
	}
	panic(fmt.Errorf("no free port on loopback: %w", err))
}

// Address returns a new Port as host:port.
func Address() string { return Loopback(Port()) }

// Loopback returns a port's address on loopback.
func Loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func claim(port int) error {
	twin, err := net.ListenPacket("udp", Loopback(port+portCount))
	if err != nil {
		return err
	}
	if err := bindable(port); err != nil {
		twin.Close()
		return err
	}
	claims.Lock()
	defer claims.Unlock()
	claims.twins = append(claims.twins, twin)
	return nil
}

func bindable(port int) error {
	listener, err := net.Listen("tcp", Loopback(port))
	if err != nil {
		return err
	}
	defer listener.Close()
	// A child that is between fork and exec has a copy of the socket, which would go on
	// listening after the close.
	raw, err := listener.(*net.TCPListener).SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RDWR) })
}
