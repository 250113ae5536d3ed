package clock_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"

	"github.com/wakusync/wakusync/internal/clock"
)

func TestAwaitReturnsWhatTheCallDoes(t *testing.T) {
	got, err := clock.Await(t.Context(), func() (string, error) { return "part", io.EOF }, nil)
	if got != "part" || !errors.Is(err, io.EOF) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAwaitDiscardsOnlyASuccessThatComesTooLate(t *testing.T) {
	for failure, want := range map[error]int{nil: 7, io.EOF: 0} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			cancel()
			finish, discarded := make(chan struct{}), 0
			got, err := clock.Await(ctx, func() (int, error) { <-finish; return 7, failure }, func(n int) { discarded = n })
			close(finish)
			synctest.Wait()
			if got != 0 || !errors.Is(err, context.Canceled) || discarded != want {
				t.Errorf("after %v: got %d, %v, and %d was discarded", failure, got, err, discarded)
			}
		})
	}
}
