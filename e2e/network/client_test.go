package network

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"syscall"
	"time"
)

const (
	// refused stands for a backend's name when the connection is refused, which is how
	// kube-proxy answers for a Service with no ready endpoint.
	refused = "refused"
	// kube-proxy picks at random. This many requests miss one of two backends once in 2^39 times.
	requests = 40
)

// client does what a pod would: it asks CoreDNS for a name, and connects to the answer.
type client struct {
	resolver *net.Resolver
	http     *http.Client
}

func newClient(dnsAddress string) *client {
	resolver := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, dnsAddress)
	}}
	// kube-proxy picks a backend per connection, and leaves open ones alone.
	transport := &http.Transport{DialContext: (&net.Dialer{Resolver: resolver}).DialContext, DisableKeepAlives: true}
	return &client{resolver: resolver, http: &http.Client{Transport: transport, Timeout: 5 * time.Second}}
}

// get returns the name of the backend that answers.
func (c *client) get(host string) (string, error) {
	response, err := c.http.Get("http://" + host)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return refused, nil
	}
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	name, err := io.ReadAll(response.Body)
	return string(name), err
}

// reaches is a condition: a series of requests is answered by these backends, and no other.
func (c *client) reaches(host string, want ...string) func() error {
	return func() error {
		var got []string
		for range requests {
			name, err := c.get(host)
			if err != nil {
				return err
			}
			got = append(got, name)
		}
		return sameSet("the answers of "+host, got, want)
	}
}

// resolves is a condition: a name's SRV records lead to these host:ports.
func (c *client) resolves(ctx context.Context, host string, want ...string) func() error {
	return func() error {
		_, records, err := c.resolver.LookupSRV(ctx, "http", "tcp", host)
		if err != nil {
			return err
		}
		var got []string
		for _, record := range records {
			addresses, err := c.resolver.LookupHost(ctx, record.Target)
			if err != nil {
				return err
			}
			for _, address := range addresses {
				got = append(got, fmt.Sprint(address, ":", record.Port))
			}
		}
		return sameSet("the SRV records of "+host, got, want)
	}
}

func sameSet(what string, got, want []string) error {
	got, want = slices.Compact(slices.Sorted(slices.Values(got))), slices.Sorted(slices.Values(want))
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s are %q, want %q", what, got, want)
	}
	return nil
}
