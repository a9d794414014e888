package rules

import (
	"strings"
	"testing"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
)

func TestAnAddressFilterTakesWhatPeopleType(t *testing.T) {
	addresses := []string{"10.0.0.1", "10.0.0.17", "2001:db8::1", "LB.example.com"}
	for want, texts := range map[string][]string{
		"10.0.0.1":                   {"10.0.0.1", " 10.0.0.1\n", "10.0.0.1:80", "::ffff:10.0.0.1", "10.0.0.1/32"},
		"10.0.0.1 10.0.0.17":         {"10.0.0.0/24", "10.0.0.9/24"},
		"2001:db8::1":                {"2001:DB8:0:0::0001", "[2001:db8::1]", "[2001:db8::1]:80", "2001:db8::1%eth0", "2001:db8::/32"},
		"LB.example.com":             {"lb.example.com", "lb.EXAMPLE.com.", "lb.example.com:80"},
		"":                           {"10.0.0.1:81", "10.0.0.1:0", "10.0.0.2", "example.com"},
		strings.Join(addresses, " "): {"", " "},
	} {
		for _, text := range texts {
			filter, err := ParseAddressFilter(text)
			var got []string
			for _, address := range addresses {
				if filter.Matches(&rollcallv1.Instance{Address: address, Port: 80}) {
					got = append(got, address)
				}
			}
			if err != nil || strings.Join(got, " ") != want {
				t.Errorf("%q selects %q with error %v, want %q", text, got, err, want)
			}
		}
	}
}

func TestAMistypedAddressIsAnErrorAndNotAnEmptyList(t *testing.T) {
	for _, text := range []string{"10.0.0", "10.0.0.256", "010.0.0.1", "10.0.0.1:http", "10.0.0.1:65536", "10.0.0.0/33", ":80", "http://10.0.0.1", "2001:db8:::1", "a,b"} {
		if _, err := ParseAddressFilter(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
