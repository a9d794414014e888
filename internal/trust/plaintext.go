package trust

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
)

// isLoopback does not resolve names, because the answer could change between the
// check and the connection.
func isLoopback(address string) bool {
	host := hostOf(address)
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

func hostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return address
}

func plaintextError(verb, address string) error {
	return fmt.Errorf("refusing to %s %q in plaintext, as it is not a loopback address: "+
		"set --tls-cert, --tls-key and --tls-ca (`rollcall certs` makes them), or pass --insecure if the network is trusted", verb, address)
}
