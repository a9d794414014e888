package rules

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

// filterHost needs a letter, so that a mistyped IPv4 address does not pass for a name.
var filterHost = regexp.MustCompile(`^[-._a-z0-9]*[a-z][-._a-z0-9]*$`)

// AddressFilter selects instances by address. The zero value selects all.
type AddressFilter struct {
	ips     netip.Prefix
	host    string
	port    uint32
	hasPort bool
}

// ParseAddressFilter reads an IP address in any spelling or a host name, either with
// an optional port, or a CIDR range. An empty text selects all.
func ParseAddressFilter(text string) (filter AddressFilter, err error) {
	host := strings.TrimSpace(text)
	if host == "" {
		return filter, nil
	}
	if ips, err := netip.ParsePrefix(host); err == nil {
		return AddressFilter{ips: ips}, nil
	}
	invalid := fmt.Errorf("the address %.80q must be an IP address or a host name, with or without a port, or a CIDR range", text)
	if before, after, err := net.SplitHostPort(host); err == nil {
		port, err := strconv.ParseUint(after, 10, 16)
		if err != nil {
			return filter, invalid
		}
		host, filter.port, filter.hasPort = before, uint32(port), true
	}
	if ip := plainIP(strings.Trim(host, "[]")); ip.IsValid() {
		filter.ips = netip.PrefixFrom(ip, ip.BitLen())
		return filter, nil
	}
	filter.host = plainHost(host)
	if !filterHost.MatchString(filter.host) {
		return AddressFilter{}, invalid
	}
	return filter, nil
}

// Matches reports whether the filter selects an instance.
func (f AddressFilter) Matches(instance *rollcallv1.Instance) bool {
	switch {
	case f.hasPort && f.port != instance.GetPort():
		return false
	case f.ips.IsValid():
		return f.ips.Contains(plainIP(instance.GetAddress()))
	}
	return f.host == "" || f.host == plainHost(instance.GetAddress())
}

// plainIP returns the zero address for a text that is none.
func plainIP(text string) netip.Addr {
	ip, _ := netip.ParseAddr(text)
	return ip.Unmap().WithZone("")
}

func plainHost(name string) string { return strings.TrimSuffix(strings.ToLower(name), ".") }
