package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall/rollcall/internal/trust"
)

const (
	// repeatAfter is how long a failure that was logged stays at debug level: a
	// refused watcher tries again every few seconds.
	repeatAfter = 10 * time.Minute
	// maxRemembered bounds both the memory and the lines per repeatAfter.
	maxRemembered = 1000
)

// journal logs what goes wrong at the edge, each failure once.
type journal struct {
	log *slog.Logger

	mu    sync.Mutex
	seen  map[string]struct{}
	since time.Time
}

func newJournal(log *slog.Logger) *journal { return &journal{log: log} }

// Log implements logging.Logger.
func (j *journal) Log(ctx context.Context, level logging.Level, message string, fields ...any) {
	var failure string
	for field := logging.Fields(fields).Iterator(); field.Next(); {
		if key, value := field.At(); key == logging.MethodFieldKey || key == "caller" || key == "grpc.error" {
			failure += fmt.Sprintf("%.400v ", value)
		}
	}
	if level >= logging.LevelWarn {
		message = "a call failed"
	}
	j.log.Log(ctx, j.once(slog.Level(level), failure), message, fields...)
}

// once lowers the level of a failure that was logged lately.
func (j *journal) once(level slog.Level, failure string) slog.Level {
	if level <= slog.LevelDebug {
		return level
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if time.Since(j.since) > repeatAfter {
		j.seen, j.since = map[string]struct{}{}, time.Now()
	}
	if _, repeated := j.seen[failure]; repeated || len(j.seen) == maxRemembered {
		return slog.LevelDebug
	}
	j.seen[failure] = struct{}{}
	return level
}

func (j *journal) refusedHandshake(remote net.Addr, err error) {
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, net.ErrClosed) {
		return // A load balancer's TCP probe, or this server stopping.
	}
	host, _, _ := net.SplitHostPort(remote.String())
	// Only the start tells failures apart: the rest may hold a port or the time.
	level := j.once(slog.LevelWarn, fmt.Sprintf("%s %.70s", host, cause(err)))
	j.log.Log(context.Background(), level, "refused a TLS handshake", "peer.address", remote.String(), "error", err)
}

func cause(err error) error {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Err
	}
	return err
}

func (j *journal) panicked(value any) error {
	j.log.Error("a call panicked; please report this", "panic", value, "stack", string(debug.Stack()))
	return status.Error(codes.Internal, "the writer met a bug; its log has the details")
}

// levelOf keeps at debug level what is routine, and what the writer has logged
// in its own words.
func levelOf(code codes.Code) logging.Level {
	switch code {
	case codes.OK, codes.Canceled, codes.NotFound, codes.Unavailable:
		return logging.LevelDebug
	case codes.Unknown, codes.Internal, codes.DataLoss:
		return logging.LevelError
	default:
		return logging.LevelWarn
	}
}

func callerFields(ctx context.Context) logging.Fields {
	caller, err := trust.CallerOf(ctx)
	if err != nil {
		return nil
	}
	return logging.Fields{"caller", caller.String()}
}
