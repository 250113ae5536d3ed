package sync

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// Ready returns nil if the first sync is done and every body that is named or followed eagerly can be served.
// While Redis is unreachable, a disk copy stands in for the first sync.
func (r *Replica) Ready() error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	switch link := r.link; {
	case link.synced, link.down != nil && link.restored:
	case link.trouble() != nil:
		return link.trouble()
	default:
		return errors.New("the first sync is not done yet")
	}
	now := time.Now()
	for _, ns := range r.namespaces {
		if ns.OnDemand {
			continue
		}
		for e := range ns.sweep(r.pauseReading) {
			if e.body == nil && e.named {
				return fmt.Errorf("%s is not held: %s", e.id(), cmp.Or(r.describe(e, now).Error, "it is "+string(e.state())))
			}
			if err := ns.refusal(&e.holding, e.stale, now); e.body != nil && err != nil {
				return e.withheld(err)
			}
		}
	}
	return nil
}

// Healthy returns nil while the loop is turning, however Redis is doing. It blocks if the replica is deadlocked.
func (r *Replica) Healthy() error {
	r.mu.RLock()
	limit := 2*r.options.PollInterval + 10*time.Second
	r.mu.RUnlock()
	if silence := time.Since(*r.pulse.last.Load()); silence > limit && r.pulse.waiting.Load() == 0 {
		return fmt.Errorf("the sync loop has not turned for %s", silence.Round(time.Second))
	}
	return nil
}

// pulse shows that the poller is alive.
type pulse struct {
	last    atomic.Pointer[time.Time]
	waiting atomic.Int32
}

func (p *pulse) beat() { p.last.Store(new(time.Now())) }

// excuse lets the poller be silent until the function returned is called. It is for work that ends by itself,
// such as a call to Redis, which has a deadline of its own.
func (p *pulse) excuse() (done func()) {
	p.waiting.Add(1)
	return func() {
		p.beat()
		p.waiting.Add(-1)
	}
}
