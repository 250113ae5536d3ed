package sync

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wakusync/wakusync/item"
	"github.com/wakusync/wakusync/store"
)

// The errors of a read.
var (
	// ErrNotFound means that Redis has no such item.
	ErrNotFound = errors.New("no such item")
	// ErrNotFollowed means that the item is outside the namespaces and names that the replica follows.
	ErrNotFollowed = errors.New("not followed")
	// ErrUnavailable means that the item may exist, but cannot be served now.
	ErrUnavailable = errors.New("unavailable")
)

// Reading is one whole version of an item.
type Reading struct {
	// Body is the caller's to release.
	Body        *store.Body
	State       item.State
	ContentType string
	// Confirmed is when Redis last said that this version is current.
	Confirmed time.Time
}

// Read returns the version held. If there is none that can be served, and Redis may have one, it waits a little for that.
func (r *Replica) Read(ctx context.Context, id item.ID) (Reading, error) {
	now := time.Now()
	r.mu.RLock()
	_, e, err := r.lookup(id)
	if r.mustAsk(e, now) {
		r.mu.RUnlock()
		if err != nil {
			return Reading{}, err
		}
		return r.readThrough(ctx, id, false)
	}
	reading, renew, err := r.serve(e, false, now)
	r.mu.RUnlock()
	if err == nil {
		e.hits.Add(1)
		e.ns.hits.Add(1)
	}
	if renew {
		r.wantRenewal(e)
	}
	return reading, err
}

// mustAsk reports whether a read of an entry, which may be nil, has to wait for Redis. The caller holds the mutex.
func (r *Replica) mustAsk(e *entry, now time.Time) bool {
	switch {
	case e == nil || e.body == nil:
		return true
	case r.link.down != nil:
		return false
	case !e.stale:
		return passed(e.deadline, now) // the TTL may have been renewed
	}
	// After a start or an outage, a copy that is too old to serve need not wait for its turn.
	return e.remark == "" && e.ns.refusal(&e.holding, true, now) != nil
}

// ReadFresh asks Redis first, and fails unless it can return the version that was current then.
func (r *Replica) ReadFresh(ctx context.Context, id item.ID) (Reading, error) {
	return r.readThrough(ctx, id, true)
}

// Held returns the version held, for the caller to release, or nil. It is no read: it asks nobody and counts nothing.
func (r *Replica) Held(id item.ID) *store.Body {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if _, e, _ := r.lookup(id); e != nil {
		return e.body.Retain()
	}
	return nil
}

// serve hands out an entry's body, and says whether the caller must call wantRenewal. unanswered says that
// the reader has waited for Redis in vain. The caller holds the mutex.
func (r *Replica) serve(e *entry, unanswered bool, now time.Time) (reading Reading, renew bool, err error) {
	e.lastRead.Store(now.UnixNano())
	if err := e.ns.refusal(&e.holding, unanswered || e.stale || r.link.down != nil, now); err != nil {
		return Reading{}, false, e.withheld(err)
	}
	renew = e.ns.TimeToIdle > 0 && !e.wantsRenewal.Load() && !e.wantsRenewal.Swap(true)
	return Reading{e.body.Retain(), e.state(), e.version.ContentType, e.confirmed}, renew, nil
}

func (r *Replica) readThrough(ctx context.Context, id item.ID, fresh bool) (Reading, error) {
	for {
		check, patience, err := r.join(id, fresh)
		if err != nil {
			return Reading{}, err
		}
		absent, err := check.wait(ctx, patience)
		switch {
		case err != nil && fresh:
			return Reading{}, unavailable(id, err)
		case err == nil && absent:
			return Reading{}, notFound(id)
		}
		if reading, held, err := r.serveChecked(id, err != nil); held {
			return reading, err
		}
		if err != nil {
			return Reading{}, unavailable(id, err)
		}
		// It was evicted or dropped again before this reader woke.
	}
}

// serveChecked serves what is held once a check has ended, or has failed to.
func (r *Replica) serveChecked(id item.ID, failed bool) (reading Reading, held bool, err error) {
	r.mu.RLock()
	_, e, _ := r.lookup(id)
	renew := false
	if held = e != nil && e.body != nil; held {
		reading, renew, err = r.serve(e, failed, time.Now())
	}
	r.mu.RUnlock()
	if renew {
		r.wantRenewal(e)
	}
	return reading, held, err
}

func notFound(id item.ID) error { return fmt.Errorf("%w: %s", ErrNotFound, id) }

func unavailable(id item.ID, cause error) error {
	return fmt.Errorf("%s is %w: %w", id, ErrUnavailable, cause)
}
