package stack

import (
	"net"
	"sync"
	"sync/atomic"
)

// Proxy forwards TCP on loopback, and fails in the ways that load balancers do.
type Proxy struct {
	// Address is where clients connect.
	Address string

	listener net.Listener
	running  sync.WaitGroup

	mu       sync.Mutex
	target   string
	links    map[*link]struct{}
	accepted int
	peak     int
}

// link is one client's connection.
type link struct {
	client net.Conn
	silent atomic.Bool
}

// NewProxy starts a proxy to a host:port.
func NewProxy(target string) (*Proxy, error) {
	p := &Proxy{Address: Address(), target: target, links: map[*link]struct{}{}}
	var err error
	if p.listener, err = net.Listen("tcp", p.Address); err != nil {
		return nil, err
	}
	p.running.Go(p.accept)
	return p, nil
}

// Close stops the proxy and closes its connections.
func (p *Proxy) Close() {
	p.listener.Close()
	p.running.Wait()
}

// Retarget sends new connections elsewhere. With "" they are closed at once.
func (p *Proxy) Retarget(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// Drop closes the open connections.
func (p *Proxy) Drop() { p.each(func(l *link) { l.client.Close() }) }

// Blackhole makes the open connections swallow all data, and hide either end's
// close from the other. New connections work.
func (p *Proxy) Blackhole() { p.each(func(l *link) { l.silent.Store(true) }) }

// Connections returns how many clients have connected, and the most at one time.
func (p *Proxy) Connections() (accepted, peak int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.accepted, p.peak
}

func (p *Proxy) each(do func(*link)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		do(l)
	}
}

func (p *Proxy) accept() {
	closing := make(chan struct{})
	defer close(closing)
	defer p.Drop()
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		l := &link{client: client}
		target := p.add(l)
		p.running.Go(func() {
			defer p.remove(l)
			l.serve(target, closing)
		})
	}
}

func (p *Proxy) add(l *link) (target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links[l] = struct{}{}
	p.accepted++
	p.peak = max(p.peak, len(p.links))
	return p.target
}

func (p *Proxy) remove(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
}

func (l *link) serve(target string, closing <-chan struct{}) {
	defer l.client.Close()
	if target == "" {
		return
	}
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	ended := make(chan struct{}, 2)
	go func() { l.copy(server, l.client); ended <- struct{}{} }()
	go func() { l.copy(l.client, server); ended <- struct{}{} }()
	<-ended
	if l.silent.Load() {
		select {
		case <-ended:
		case <-closing:
		}
	}
}

func (l *link) copy(to, from net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err == nil && !l.silent.Load() {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}
