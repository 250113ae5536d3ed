package client

import "sync/atomic"

// version is a body, or what was decoded from it. It is freed once it is retired and nobody borrows it.
type version[T any] struct {
	value T
	info  Info
	free  func()
	state atomic.Int64
}

// retired is the bit of version.state that turns new borrowers away. The bits below it count them.
const retired = 1 << 62

// borrow reports false if the version is retired. Otherwise the caller must call giveBack.
func (v *version[T]) borrow() bool {
	for {
		state := v.state.Load()
		if state&retired != 0 {
			return false
		}
		if v.state.CompareAndSwap(state, state+1) {
			return true
		}
	}
}

func (v *version[T]) giveBack() {
	if v.state.Add(-1) == retired {
		go v.free() // unmapping a large body takes milliseconds, which a lookup should not pay
	}
}

// retire may be called any number of times.
func (v *version[T]) retire() {
	if v.state.Or(retired) == 0 {
		v.free()
	}
}
