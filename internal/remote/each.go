package remote

import (
	"context"
	"fmt"
	"sync"
)

// Each makes a call on the writer at each of the dialer's addresses, all at once.
// It returns an error for each address that failed.
func (d *Dialer) Each(ctx context.Context, call func(*Conn) error) (failures []error) {
	errs := make([]error, len(d.addresses))
	var calls sync.WaitGroup
	for i, address := range d.addresses {
		calls.Go(func() { errs[i] = d.callAt(ctx, address, call) })
	}
	calls.Wait()
	for _, err := range errs {
		if err != nil {
			failures = append(failures, err)
		}
	}
	return failures
}

func (d *Dialer) callAt(ctx context.Context, address string, call func(*Conn) error) error {
	conn, err := d.dial(ctx, address, d.trust)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := call(conn); err != nil {
		return fmt.Errorf("%s: %w", address, Plain(err))
	}
	return nil
}
