package store

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/wakusync/wakusync/internal/human"
)

// ErrNoMemory means that a body does not fit under the limit of its Memory.
var ErrNoMemory = errors.New("over memory_limit")

// Memory is where bodies are made, and the account of those not yet released.
// The zero Memory has no limit.
type Memory struct {
	// Heap keeps bodies of every size on the Go heap, so that their bytes stay valid after Release.
	Heap bool
	// ScratchDir, if set, takes the large bodies made by NewScratch, so that they cost disk rather than memory.
	ScratchDir string

	limit atomic.Int64
	used  atomic.Int64
}

// SetLimit bounds the bytes of all bodies together; 0 lifts the bound. Bodies that exist are not affected.
func (m *Memory) SetLimit(limit int64) { m.limit.Store(limit) }

// Limit returns the bound that SetLimit set.
func (m *Memory) Limit() int64 { return m.limit.Load() }

// Used returns the bytes of all bodies that are being written or not yet released.
func (m *Memory) Used() int64 { return m.used.Load() }

// Reserve counts size bytes that are held elsewhere against the limit, until release is called.
func (m *Memory) Reserve(size int64) (release func(), err error) {
	if err := m.take(size); err != nil {
		return nil, err
	}
	return func() { m.give(size) }, nil
}

func (m *Memory) take(size int64) error {
	for {
		used, limit := m.used.Load(), m.limit.Load()
		if limit > 0 && size > limit-used {
			return fmt.Errorf("%w: %s more is needed, and %s of %s is in use", ErrNoMemory,
				human.Size(size), human.Size(used), human.Size(limit))
		}
		if m.used.CompareAndSwap(used, used+size) {
			return nil
		}
	}
}

func (m *Memory) give(size int64) {
	if m != nil {
		m.used.Add(-size)
	}
}
