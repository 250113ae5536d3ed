package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/wakusync/wakusync/item"
)

// Info describes the version that a read got.
type Info struct {
	Hash        item.Hash
	Size        int64
	ContentType string
	State       item.State
	// Age is the time since Redis last confirmed the version, in whole seconds.
	Age time.Duration
}

// Option changes how a read is made.
type Option func(*http.Request)

// Unless makes a read fail with ErrNotModified if held is the current version. The zero Hash matches none.
func Unless(held item.Hash) Option {
	return func(request *http.Request) {
		if !held.IsZero() {
			request.Header.Set("If-None-Match", `"`+held.String()+`"`)
		}
	}
}

// Wait, together with Unless, waits up to d for another version. The daemon allows an hour at most.
func Wait(d time.Duration) Option {
	return func(request *http.Request) {
		request.URL.RawQuery = url.Values{"wait": {max(d, 0).String()}}.Encode()
	}
}

// Fresh makes the daemon ask Redis before it answers. The read fails with ErrUnavailable if it cannot.
func Fresh() Option {
	return func(request *http.Request) { request.Header.Set("Cache-Control", "no-cache") }
}

// Get returns a copy of the current version.
func (c *Client) Get(ctx context.Context, id item.ID, options ...Option) ([]byte, Info, error) {
	body, info, err := c.Stream(ctx, id, options...)
	if err != nil {
		return nil, Info{}, err
	}
	defer body.Close()
	data := make([]byte, info.Size)
	if _, err := io.ReadFull(body, data); err != nil {
		return nil, Info{}, err
	}
	return data, info, nil
}

// Stream returns a reader of the current version, which the caller closes.
// It gives that one version to its end, or fails with ErrUnavailable.
func (c *Client) Stream(ctx context.Context, id item.ID, options ...Option) (io.ReadCloser, Info, error) {
	request, err := newRead(ctx, "/v1/bodies/", id, options)
	if err != nil {
		return nil, Info{}, err
	}
	response, err := c.do(request)
	if err != nil {
		return nil, Info{}, err
	}
	info, err := infoOf(response, response.ContentLength)
	if err != nil {
		response.Body.Close()
		return nil, Info{}, err
	}
	return response.Body, info, nil
}

func newRead(ctx context.Context, prefix string, id item.ID, options []Option) (*http.Request, error) {
	if err := id.Check(); err != nil {
		return nil, err
	}
	request, err := newRequest(ctx, prefix+pathOf(id))
	if err != nil {
		return nil, err
	}
	for _, option := range options {
		option(request)
	}
	return request, nil
}

func infoOf(response *http.Response, size int64) (Info, error) {
	hash, err := item.ParseHash(response.Header.Get("ETag"))
	if err != nil {
		return Info{}, fmt.Errorf("read the daemon's ETag: %w", err)
	}
	if size < 0 {
		return Info{}, errors.New("the daemon's answer has no length")
	}
	age, _ := strconv.Atoi(response.Header.Get("Age"))
	return Info{
		Hash:        hash,
		Size:        size,
		ContentType: response.Header.Get("Content-Type"),
		State:       item.State(response.Header.Get("Wakusync-State")),
		Age:         time.Duration(age) * time.Second,
	}, nil
}
