package consul

import (
	"context"
	"fmt"
	"net/http"

	"github.com/hashicorp/consul/api"

	"github.com/rollcall/rollcall/internal/testbed/stack"
)

// Server is one Consul server.
type Server struct {
	*stack.Process
	// Node is the name of the agent's own node.
	Node string
	// Address is the API's host:port, and URL the same with its scheme.
	Address, URL string
	// DNSAddress is host:port.
	DNSAddress string
	// GRPCPort is set if Options.GRPC is.
	GRPCPort int
	// Client has every right.
	Client *api.Client

	http       *http.Client
	wanAddress string
}

// ClientWith returns a client that sends another ACL token.
func (s *Server) ClientWith(token string) (*api.Client, error) {
	return api.NewClient(&api.Config{Address: s.URL, Token: token, HttpClient: s.http})
}

// ready waits out the two writes that a new agent causes: the leader adds its
// serfHealth check, and its own first sync adds its tagged addresses.
func (s *Server) ready(ctx context.Context) error {
	query := (&api.QueryOptions{RequireConsistent: true}).WithContext(ctx)
	entries, _, err := s.Client.Health().Service("consul", "", true, query)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Node.Node == s.Node && len(entry.Node.TaggedAddresses) > 0 {
			return nil
		}
	}
	return fmt.Errorf("node %s is not in the catalog yet", s.Node)
}

func (s *Server) raftStat(name string) (string, error) {
	var self struct{ Stats map[string]map[string]string }
	_, err := s.Client.Raw().Query("/v1/agent/self", &self, nil)
	return self.Stats["raft"][name], err
}
