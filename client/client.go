// Package client reads bodies from the wakusync daemon on the same host.
//
// [Follow] and [FollowMapped] keep a decoded value up to date, which is what
// most services want. [Client.Get], [Client.Stream] and [Client.Open] read one
// version, and [Client.Watch] reports changes.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

// DefaultSocket is where the daemon listens unless it is told otherwise.
const DefaultSocket = "/run/wakusync/wakusync.sock"

// Client talks to one daemon. The zero Client is ready for use, and safe for concurrent use.
type Client struct {
	// Socket is the path of the daemon's socket. If it is empty,
	// the environment variable WAKUSYNC_SOCKET gives the path, or else DefaultSocket.
	Socket string

	once sync.Once
	pool *http.Transport
}

// CloseIdleConnections closes the connections that are kept for later calls. The Client stays usable.
func (c *Client) CloseIdleConnections() { c.transport().CloseIdleConnections() }

func (c *Client) transport() *http.Transport {
	c.once.Do(func() {
		c.pool = &http.Transport{
			DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return c.dial(ctx) },
			DisableCompression:  true,
			MaxIdleConnsPerHost: 64,
			IdleConnTimeout:     time.Minute, // shorter than the daemon's, so that this side closes first
		}
	})
	return c.pool
}

func (c *Client) socket() string {
	return cmp.Or(c.Socket, os.Getenv("WAKUSYNC_SOCKET"), DefaultSocket)
}

func (c *Client) dial(ctx context.Context) (net.Conn, error) {
	var dialer net.Dialer
	return dialer.DialContext(ctx, "unix", c.socket())
}

func newRequest(ctx context.Context, target string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://wakusync"+target, nil)
	if err != nil {
		return nil, fmt.Errorf("make request: %w", err)
	}
	return request, nil
}

// do returns the daemon's answer if it is 200, and an error otherwise.
func (c *Client) do(request *http.Request) (*http.Response, error) {
	response, err := c.transport().RoundTrip(request)
	if err != nil {
		return nil, c.unreachable(request.Context(), err)
	}
	if err := refusal(response); err != nil {
		response.Body.Close()
		return nil, err
	}
	response.Body = &stream{ReadCloser: response.Body, ctx: request.Context(), client: c}
	return response, nil
}

// stream gives a transfer that breaks off the same error as a failure to connect.
type stream struct {
	io.ReadCloser
	ctx    context.Context
	client *Client
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = s.client.unreachable(s.ctx, err)
	}
	return n, err
}

func (c *Client) get(ctx context.Context, target string) (*http.Response, error) {
	request, err := newRequest(ctx, target)
	if err != nil {
		return nil, err
	}
	return c.do(request)
}
