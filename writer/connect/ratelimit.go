package connect

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/hashicorp/consul/api"
)

// errLoginLimited keeps a request from being sent at all.
var errLoginLimited = errors.New("the login met Consul's rate limit")

// RateLimited reports whether Consul turned a request away for its rate. It does
// that before it acts, so the request had no effect and may be sent again.
func RateLimited(err error) bool {
	status, _ := errors.AsType[api.StatusError](err)
	return isRateLimit(status.Code, status.Body) || errors.Is(err, errLoginLimited)
}

// isRateLimit takes a 503 only with Consul's words. Any other may come from a
// proxy that has passed the request on.
func isRateLimit(status int, body string) bool {
	return status == http.StatusTooManyRequests ||
		status == http.StatusServiceUnavailable && strings.Contains(body, "rate limit exceeded")
}

// peekBody returns the start of a body, which stays readable. A short one is read
// to its end, which frees the connection.
func peekBody(response *http.Response) string {
	body := bufio.NewReader(response.Body)
	start, _ := body.Peek(body.Size())
	response.Body = struct {
		io.Reader
		io.Closer
	}{body, response.Body}
	return string(start)
}
