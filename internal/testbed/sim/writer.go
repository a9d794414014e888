package sim

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/writer"
	"github.com/rollcall/rollcall/writer/connect"
	"github.com/rollcall/rollcall/writer/server"
)

const (
	auditInterval = 4 * time.Second
	reapHold      = 20 * time.Second
)

// site is a replica of the writer, with its way to Consul.
type site struct {
	replica
	mishaps condition[mishaps]
}

func (w *world) newSite(address string) *site {
	s := &site{replica: replica{world: w, name: address}}
	s.prepare = func(p *process) func(context.Context) error {
		consul, err := connect.Through(route{s, p})
		must(err)
		log := w.logger(p.name)
		core := writer.New(writer.Config{Consul: consul, Address: address, AuditInterval: auditInterval, ReapHold: reapHold, Logger: log})
		listener, _ := server.InMemory()
		listener.Listener = w.network.listen(address, p)
		return func(ctx context.Context) error {
			err := server.Run(ctx, server.Config{Writer: tappedWriter{core, w, address, p}, Address: address, Listeners: []*server.Listener{listener}, Logger: log})
			if p.life.Err() != nil {
				return nil // its listener failed with it
			}
			return err
		}
	}
	return s
}

// must is for errors that only a mistake in this package can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
