package connect

import (
	"log/slog"
	"strings"
	"testing"
)

func TestAddressForms(t *testing.T) {
	for _, test := range []struct {
		text    string
		options Options
		want    address
	}{
		{"", Options{}, address{scheme: "http", host: "127.0.0.1:8500"}},
		{" consul\n", Options{UseTLS: true}, address{scheme: "https", host: "consul:8501"}},
		{"consul", Options{Port: 80}, address{scheme: "http", host: "consul:80"}},
		{"consul:1", Options{Port: 80}, address{scheme: "http", host: "consul:1"}},
		{"2001:db8::1", Options{}, address{scheme: "http", host: "[2001:db8::1]:8500"}},
		{"[2001:db8::1]", Options{}, address{scheme: "http", host: "[2001:db8::1]:8500"}},
		{"[2001:db8::1]:1", Options{}, address{scheme: "http", host: "[2001:db8::1]:1"}},
		{"HTTPS://consul/api/", Options{}, address{scheme: "https", host: "consul", prefix: "/api"}},
		{"http://consul:1/", Options{UseTLS: true}, address{scheme: "https", host: "consul:1"}},
		{"unix:///run/consul.sock", Options{}, address{scheme: "http", host: "localhost", socket: "/run/consul.sock"}},
	} {
		test.options.Addresses = []string{test.text}
		if got, err := parseAddresses(test.options); err != nil || len(got) != 1 || got[0] != test.want {
			t.Errorf("%q gave %+v, %v; want %+v", test.text, got, err, test.want)
		}
	}
}

func TestBadOptionsAreRefusedWithoutQuotingSecrets(t *testing.T) {
	at := func(address string) Options { return Options{Addresses: []string{address}} }
	for _, test := range []struct {
		options Options
		want    string
	}{
		{at("tcp://consul:8500"), "must be HOST"},
		{at("consul:85000"), "must be HOST"},
		{at("consul 8500"), "must be HOST"},
		{at("exec=discover -q addrs"), "must be HOST"},
		{at("https://user:hunter2@consul"), "CONSUL_HTTP_AUTH"},
		{at("https://consul/?token=hunter2"), "CONSUL_HTTP_TOKEN"},
		{at("unix:///a,consul"), "the only one"},
		{Options{Token: "SecretID: hunter2"}, "one token and nothing else"},
		{Options{TokenFile: "absent"}, "token file absent"},
		{Options{Login: Login{AuthMethod: "k8s", BearerTokenFile: "absent"}}, "bearer token file absent"},
	} {
		_, err := Open(slog.Default(), test.options)
		if err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v gave %v, want %q", test.options, err, test.want)
		}
	}
}
