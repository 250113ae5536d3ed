package client

import (
	"context"
	"fmt"
	"syscall"

	"github.com/wakusync/wakusync/item"
)

// Mapping is one version in memory that every reader on the host shares.
// Its bytes are lent out only by View, so Close cannot take them from under a reader.
type Mapping struct {
	Info

	body version[[]byte]
}

// Open maps the current version. It takes the same short time whatever the size.
func (c *Client) Open(ctx context.Context, id item.ID, options ...Option) (*Mapping, error) {
	file, info, err := c.OpenFile(ctx, id, options...)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var data []byte
	if info.Size > 0 {
		// Older kernels refuse MAP_SHARED on a sealed file. Private pages are shared as long as nobody writes to them.
		data, err = syscall.Mmap(int(file.Fd()), 0, int(info.Size), syscall.PROT_READ, syscall.MAP_PRIVATE)
		if err != nil {
			return nil, fmt.Errorf("map %s: %w", id, err)
		}
	}
	unmap := func() { _ = syscall.Munmap(data) } // it refuses an empty body, which has no mapping
	return &Mapping{Info: info, body: version[[]byte]{value: data, free: unmap}}, nil
}

// View calls use with the bytes, which it must neither change nor keep. After Close it returns ErrClosed.
func (m *Mapping) View(use func(data []byte) error) error {
	if !m.body.borrow() {
		return ErrClosed
	}
	defer m.body.giveBack()
	return use(m.body.value)
}

// Close releases the memory, as soon as the calls of View that are under way have returned.
func (m *Mapping) Close() error {
	m.body.retire()
	return nil
}
