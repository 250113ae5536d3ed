package sync

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wakusync/wakusync/item"
)

const (
	// briefWait is how long a read waits for an item that should have been here already.
	briefWait = 3 * time.Second
	// longWait is how long it waits for a fetch that it asked for.
	longWait = 30 * time.Second
)

// check is the outcome of asking Redis about an item, shared by all who wait for it.
type check struct {
	done   chan struct{}
	absent bool
	err    error
}

// answered is a check that has ended without news.
var answered = func() *check {
	c := &check{done: make(chan struct{})}
	close(c.done)
	return c
}()

func (c *check) wait(ctx context.Context, patience time.Duration) (absent bool, err error) {
	select {
	case <-c.done:
		return c.absent, c.err
	case <-time.After(patience):
		return false, errors.New("it is still being fetched from Redis")
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// wakeWaiters ends the wait of those who joined the check under way.
func (e *entry) wakeWaiters(err error) {
	for _, c := range e.current {
		c.absent, c.err = e.absent, err
		close(c.done)
	}
	e.current = nil
}

// adoptWaiters lets the check that now begins, or fails, stand for the next one.
func (e *entry) adoptWaiters() {
	if e.next != nil {
		e.current, e.next = append(e.current, e.next), nil
	}
}

// join returns the check that will answer a read, which it starts unless one will do that is under way.
func (r *Replica) join(id item.ID, fresh bool) (*check, time.Duration, error) {
	r.mu.Lock()
	defer r.unlock()
	ns, e, err := r.lookup(id)
	if err != nil {
		return nil, 0, err
	}
	ns.misses.Add(1)
	now := time.Now()
	if e != nil {
		e.lastRead.Store(now.UnixNano())
	}
	switch {
	case !fresh && !r.mustAsk(e, now):
		return answered, longWait, nil // that has changed since the reader looked
	case r.link.down != nil:
		return nil, 0, unavailable(id, r.link.down)
	case fresh:
	case e == nil && r.knownAbsent(id, now), e != nil && e.settledAbsent() && now.Sub(e.confirmed) < r.absenceLife():
		return nil, 0, notFound(id)
	case e != nil && e.body == nil && e.trouble != nil && !e.busy:
		return nil, 0, unavailable(id, fmt.Errorf("its only version was refused: %w", e.trouble.err))
	}
	if e == nil {
		if e, err = r.guess(ns, id.Name); err != nil {
			return nil, 0, unavailable(id, err)
		}
	}
	wait := briefWait
	if fresh || ns.OnDemand {
		wait = longWait
	}
	if e.busy && !fresh && !e.again {
		if len(e.current) == 0 {
			e.current = append(e.current, &check{done: make(chan struct{})})
		}
		return e.current[0], wait, nil
	}
	if e.next == nil {
		e.next = &check{done: make(chan struct{})}
	}
	r.enqueue(e, urgent)
	return e.next, wait, nil
}

func (r *Replica) guess(ns *namespace, name string) (*entry, error) {
	if r.census.guessed >= maxLookups {
		return nil, fmt.Errorf("%d other unknown names are being looked up, which is the limit", maxLookups)
	}
	e, err := r.entryFor(ns, name)
	if err == nil {
		e.guessed = true
		r.census.guessed++
		r.markChecked(e) // a reader's guess does not hold up the first sync
	}
	return e, err
}

func (e *entry) settledAbsent() bool { return e.state() == item.Absent && !e.touched && !e.busy }

// absenceLife is how long "no such item" is believed. A push ends it sooner.
func (r *Replica) absenceLife() time.Duration {
	if r.link.pushes {
		return 10 * time.Second
	}
	return min(r.options.PollInterval, time.Second)
}

// absenceKey has a fixed size, so that long names cannot make the memory of absences grow.
func absenceKey(id item.ID) item.Hash { return item.Sum([]byte(id.Namespace + "/" + id.Name)) }

func (r *Replica) rememberAbsence(id item.ID) {
	if !r.link.interrupted {
		r.absences.Add(absenceKey(id), time.Now().Add(r.absenceLife()))
	}
}

func (r *Replica) knownAbsent(id item.ID, now time.Time) bool {
	until, ok := r.absences.Peek(absenceKey(id))
	return ok && now.Before(until)
}
