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

	"github.com/rollcall/rollcall/internal/logonce"
	"github.com/rollcall/rollcall/internal/trust"
)

const (
	// repeatAfter is how long a failure that was logged stays at debug level: a
	// refused watcher tries again every few seconds.
	repeatAfter = 10 * time.Minute
	// maxRemembered bounds both the memory and the lines per repeatAfter.
	maxRemembered = 1000
)

// callLogger logs calls and handshakes. A repeated failure goes to debug level.
type callLogger struct {
	log *slog.Logger

	mu     sync.Mutex
	logged logonce.Causes
	since  time.Time
}

// Log implements logging.Logger.
func (l *callLogger) Log(ctx context.Context, level logging.Level, message string, fields ...any) {
	var failure string
	for field := logging.Fields(fields).Iterator(); field.Next(); {
		if key, value := field.At(); key == logging.MethodFieldKey || key == "caller" || key == "grpc.error" {
			failure += fmt.Sprintf("%.400v ", value)
		}
	}
	if level >= logging.LevelWarn {
		message = "a call failed"
	}
	l.log.Log(ctx, l.levelOnce(slog.Level(level), failure), message, fields...)
}

// levelOnce lowers the level of a failure that was logged lately.
func (l *callLogger) levelOnce(level slog.Level, failure string) slog.Level {
	if level <= slog.LevelDebug {
		return level
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.since) > repeatAfter {
		l.logged, l.since = logonce.Causes{Limit: maxRemembered}, time.Now()
	}
	if l.logged.Len() == maxRemembered || !l.logged.First(failure) {
		return slog.LevelDebug
	}
	return level
}

func (l *callLogger) refusedHandshake(remote net.Addr, err error) {
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, net.ErrClosed) {
		return // A load balancer's TCP probe, or this server stopping.
	}
	host, _, _ := net.SplitHostPort(remote.String())
	cause := err
	if network, ok := errors.AsType[*net.OpError](err); ok {
		cause = network.Err
	}
	// Compare only the start of the error: the rest may hold a port or the time.
	level := l.levelOnce(slog.LevelWarn, fmt.Sprintf("%s %.70s", host, cause))
	l.log.Log(context.Background(), level, "refused a TLS handshake", "peer.address", remote.String(), "error", err)
}

func (l *callLogger) panicked(value any) error {
	l.log.Error("a call panicked; please report this", "panic", value, "stack", string(debug.Stack()))
	return status.Error(codes.Internal, "the writer met a bug; its log has the details")
}

// levelOf gives debug level to routine codes, and to those whose cause the
// writer logs itself.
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
