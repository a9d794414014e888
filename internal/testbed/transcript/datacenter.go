package transcript

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/consul/api"

	"github.com/rollcall/rollcall/internal/testbed/sim/model"
)

const txnPath = "/v1/txn"

// datacenter is the model of Consul, showing what the writers do to it.
type datacenter struct {
	*model.Consul
	output     *output
	fences     *fences
	showReads  atomic.Bool
	refused    sync.Map // of addresses
	denied     sync.Map // of Consul names
	unreadable sync.Map // of nodes

	// transacting keeps a transaction together with the state before it.
	transacting sync.Mutex
}

func newDatacenter(version model.Version, output *output) *datacenter {
	d := &datacenter{output: output, fences: &fences{}}
	d.Consul = model.Start(model.Options{Version: version, Refuse: d.vet, Observe: d.observe})
	return d
}

// refuse ADDRESS on|off
func (w *world) refuse(c *command) { w.consul.refused.Store(c.word(), c.onOrOff()) }

// deny CONSUL_NAME on|off
func (w *world) deny(c *command) { w.consul.denied.Store(c.word(), c.onOrOff()) }

// fail-reads NODE on|off
func (w *world) failReads(c *command) { w.consul.unreadable.Store(c.word(), c.onOrOff()) }

func (d *datacenter) vet(op model.Op) error {
	if op.Service == nil {
		return nil
	}
	if denied, _ := d.denied.Load(op.Service.Service.Name); denied == true {
		return errors.New("Permission denied")
	}
	refused, _ := d.refused.Load(op.Service.Service.Address)
	if refused == true {
		return errors.New("this address is not allowed")
	}
	return nil
}

// observe numbers the fences, and shows the one change that Consul makes by itself.
func (d *datacenter) observe(entry model.Entry) {
	before, after := entry.Before.Pairs[recordKey], entry.After.Pairs[recordKey]
	if after.ModifyIndex == before.ModifyIndex || after.ModifyIndex == 0 {
		return
	}
	d.fences.add(after.ModifyIndex)
	if len(entry.Ops) == 0 {
		d.output.add(written, "consul", "consul ends a session", recordChange(before, after, d.fences))
	}
}

// serve answers any request but a transaction.
func (d *datacenter) serve(writer string, request *http.Request) (*http.Response, error) {
	if fails, _ := d.unreadable.Load(path.Base(request.URL.Path)); fails == true && !request.URL.Query().Has("filter") {
		return nil, io.ErrUnexpectedEOF
	}
	if d.showReads.Load() {
		d.showRead(writer, request)
	}
	return d.RoundTrip(request)
}

// showRead leaves out keys, and the search for nodes that do not exist.
func (d *datacenter) showRead(writer string, request *http.Request) {
	node, isNodeRead := strings.CutPrefix(request.URL.Path, "/v1/catalog/node-services/")
	_, exists := d.State().Nodes[node]
	switch {
	case isNodeRead && exists && request.URL.Query().Has("filter"):
		d.output.add(noticed, writer+" "+node, writer+" reads the index of node "+node)
	case isNodeRead && exists:
		d.output.add(noticed, writer+" "+node, writer+" reads node "+node)
	case request.URL.Path == "/v1/catalog/services" && request.URL.Query().Has("node-meta"):
		d.output.add(noticed, writer, writer+" reads the catalog's indexes")
	}
}

// transact runs a transaction, even if its sender has given up, and shows it.
func (d *datacenter) transact(writer string, body []byte) (*http.Response, error) {
	d.transacting.Lock()
	defer d.transacting.Unlock()
	t := txn{fences: d.fences, before: d.State()}
	if err := json.Unmarshal(body, &t.ops); err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(context.Background(), http.MethodPut, txnPath, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := d.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(answer))
	var outcome struct{ Errors []api.TxnError }
	_ = json.Unmarshal(answer, &outcome) // Other refusals are plain text, and show by their status.
	t.after, t.status, t.failures = d.State(), response.StatusCode, outcome.Errors
	d.output.add(written, writer, writer+" "+t.heading(), t.lines()...)
	return response, nil
}
