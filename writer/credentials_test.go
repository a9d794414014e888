package writer_test

import (
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/credentials/local"
	"google.golang.org/grpc/status"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/testbed/sim/model"
	"github.com/rollcall/rollcall/writer"
	"github.com/rollcall/rollcall/writer/connect"
)

func TestCredentialsOtherThanTLSAdmitNobody(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		server credentials.TransportCredentials
		want   codes.Code
	}{
		"none":     {nil, codes.NotFound},
		"insecure": {insecure.NewCredentials(), codes.NotFound},
		"local":    {local.NewCredentials(), codes.Unauthenticated},
	} {
		t.Run(name, func(t *testing.T) {
			consul, err := connect.Through(model.Start(model.Options{}))
			if err != nil {
				t.Fatal(err)
			}
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			server := grpc.NewServer(grpc.Creds(test.server))
			writer.New(writer.Config{Consul: consul}).Register(server)
			go func() { _ = server.Serve(listener) }()
			defer server.Stop()

			conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			_, err = rollcallv1.NewInspectServiceClient(conn).ListClusters(t.Context(), &rollcallv1.ListClustersRequest{ClusterId: "east"})
			if status.Code(err) != test.want {
				t.Errorf("got %v, want %v", err, test.want)
			}
		})
	}
}
