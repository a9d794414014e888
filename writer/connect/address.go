package connect

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/settings"
)

// address is one way to reach Consul's HTTP API.
type address struct {
	scheme string
	host   string // with the port, if that is not the scheme's
	prefix string // of every path
	socket string // if set, it is dialled in place of host
}

func parseAddresses(options Options) (addresses []address, err error) {
	texts := settings.List(options.Addresses...)
	if len(texts) == 0 {
		texts = []string{"127.0.0.1"}
	}
	for _, text := range texts {
		if strings.ContainsAny(text, "@?") { // Not quoted: it may hold a secret.
			return nil, errors.New("a Consul address must not hold a user or a query; set CONSUL_HTTP_AUTH or CONSUL_HTTP_TOKEN instead")
		}
		parsed, err := parseAddress(text, options)
		if err != nil {
			return nil, fmt.Errorf("the Consul address %q %w", text, err)
		}
		if parsed.socket != "" && len(texts) > 1 {
			return nil, fmt.Errorf("the Consul address %q is a socket, and must be the only one", text)
		}
		addresses = append(addresses, parsed)
	}
	return addresses, nil
}

var errAddressForm = errors.New("must be HOST, HOST:PORT, http://HOST:PORT, https://HOST:PORT or unix://PATH")

func parseAddress(text string, options Options) (address, error) {
	if socket, ok := strings.CutPrefix(text, "unix://"); ok && socket != "" {
		return address{scheme: "http", host: "localhost", socket: socket}, nil
	}
	if !strings.Contains(text, "://") {
		text = "http://" + withPort(text, options)
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return address{}, errAddressForm
	}
	if _, err := strconv.ParseUint(cmp.Or(parsed.Port(), "80"), 10, 16); err != nil || strings.Contains(parsed.Host, "=") {
		return address{}, errAddressForm
	}
	if options.UseTLS {
		parsed.Scheme = "https"
	}
	return address{scheme: parsed.Scheme, host: parsed.Host, prefix: strings.TrimRight(parsed.Path, "/")}, nil
}

func withPort(text string, options Options) string {
	port := 8500
	if options.UseTLS {
		port = 8501
	}
	host := strings.Trim(text, "[]")
	if _, err := netip.ParseAddr(host); err != nil && strings.ContainsAny(text, ":/") {
		return text
	}
	return net.JoinHostPort(host, strconv.Itoa(cmp.Or(options.Port, port)))
}
