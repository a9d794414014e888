// This program is a watcher for servers outside Kubernetes. It registers those that a
// file lists, and keeps each one's check passing while it accepts TCP connections.
// SIGHUP reads the file again.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/watcher/stream"
)

var (
	writer     = flag.String("writer", "127.0.0.1:7400", "`HOST:PORT` of a writer")
	clusterID  = flag.String("cluster-id", "", "`ID` under which the servers are registered")
	caFile     = flag.String("tls-ca", "", "`FILE` with the writer's CA; turns mutual TLS on")
	certFile   = flag.String("tls-cert", "", "`FILE` with the cluster's certificate")
	keyFile    = flag.String("tls-key", "", "`FILE` with its key")
	serverName = flag.String("tls-server-name", "", "`NAME` in the writer's certificate; empty means the host of --writer")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}

func run() error {
	if *clusterID == "" || flag.NArg() != 1 {
		return errors.New("give --cluster-id, and then the file of servers")
	}
	transport, err := transportCredentials()
	if err != nil {
		return err
	}
	source := &inventory{}
	source.client = stream.New(stream.Config{
		Source:      source,
		Writers:     []string{*writer},
		DialOptions: []grpc.DialOption{grpc.WithTransportCredentials(transport)},
		Logger:      slog.Default(),
		OnRejection: func(r *rollcallv1.Rejection) {
			slog.Warn("rejected", "service", r.GetService(), "cause", r.GetMessage())
		},
	})
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	if err := source.load(flag.Arg(0)); err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var syncing sync.WaitGroup
	defer syncing.Wait()
	// The UID keeps another source that has this ID by mistake from taking the instances.
	syncing.Go(func() {
		source.client.Run(ctx, &rollcallv1.Hello{ClusterId: *clusterID, ClusterUid: "file-" + *clusterID})
	})

	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
			source.recheck()
		case <-hangups:
			if err := source.load(flag.Arg(0)); err != nil {
				slog.Error("keeping the last list", "cause", err)
			}
		}
	}
}

func transportCredentials() (credentials.TransportCredentials, error) {
	if *caFile == "" && *certFile == "" && *keyFile == "" {
		return insecure.NewCredentials(), nil
	}
	pair, err := tls.LoadX509KeyPair(*certFile, *keyFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	ca, err := os.ReadFile(*caFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-ca: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(ca) {
		return nil, fmt.Errorf("--tls-ca: %s has no certificate", *caFile)
	}
	return credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots, ServerName: *serverName}), nil
}
