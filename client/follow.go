package client

import (
	"context"
	"io"

	"github.com/wakusync/wakusync/item"
)

// Follower holds the decoded current version of an item.
//
// It always has a value. When a version cannot be decoded, the daemon is away
// or the item is removed, it keeps the last good one, and Err says what is wrong.
type Follower[T any] struct{ *tracker[T] }

// Follow decodes the current version of an item, and each later one until Close.
// decode gets a copy of the body, which the value may keep.
//
// ctx bounds only the wait for the first version, which goes on while the daemon
// is unavailable. ErrNotFound and an error from the first decode end it at once.
func Follow[T any](ctx context.Context, c *Client, id item.ID, decode func(data []byte) (T, error)) (*Follower[T], error) {
	t, err := track(ctx, id, func(ctx context.Context, options ...Option) (*version[T], error) {
		data, info, err := c.Get(ctx, id, options...)
		if err != nil {
			return nil, err
		}
		value, err := decode(data)
		return &version[T]{value: value, info: info, free: func() {}}, err
	})
	if err != nil {
		return nil, err
	}
	return &Follower[T]{t}, nil
}

// Load returns the current value, which stays valid for as long as the caller keeps it.
// It takes no lock, makes no system call and allocates nothing.
func (f *Follower[T]) Load() T { return f.current.Load().value }

// MappedFollower is a [Follower] whose value points into memory that every reader on the host shares.
// The value is lent out only by View, so that the memory cannot go while it is in use.
type MappedFollower[T any] struct{ *tracker[T] }

// FollowMapped is [Follow] without the copy: decode gets a read-only mapping, which the value may
// point into. A value that is an [io.Closer] is closed just before its mapping is released.
func FollowMapped[T any](ctx context.Context, c *Client, id item.ID, decode func(data []byte) (T, error)) (*MappedFollower[T], error) {
	t, err := track(ctx, id, func(ctx context.Context, options ...Option) (*version[T], error) {
		mapping, err := c.Open(ctx, id, options...)
		if err != nil {
			return nil, err
		}
		value, err := decode(mapping.body.value)
		return &version[T]{value: value, info: mapping.Info, free: func() {
			if closer, ok := any(value).(io.Closer); ok && err == nil {
				_ = closer.Close()
			}
			_ = mapping.Close()
		}}, err
	})
	if err != nil {
		return nil, err
	}
	return &MappedFollower[T]{t}, nil
}

// View calls use with the current value, and returns its error. use must keep neither the value nor
// anything that points into the body. After Close, View returns ErrClosed.
// It takes no lock, makes no system call and allocates nothing.
func (f *MappedFollower[T]) View(use func(value T) error) error {
	v := f.borrow()
	if v == nil {
		return ErrClosed
	}
	defer v.giveBack()
	return use(v.value)
}
