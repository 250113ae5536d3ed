package sync

import (
	"time"

	"github.com/wakusync/wakusync/item"
)

const (
	// pollAll is the number of items up to which every one is polled at each interval.
	pollAll = 1024
	// idleBudget is the bytes a second that polls may cost beyond that, while pushes vouch for the rest.
	idleBudget = 32_000
	// pollOverhead is what a poll costs on the wire beside its key.
	pollOverhead = 160
)

// queueAll starts a full pass, after which nothing that happened before it has been missed.
func (r *Replica) queueAll() {
	r.mu.Lock()
	defer r.unlock()
	for e := range r.sweep {
		e.touched = true
		r.enqueue(e, routine)
	}
}

// queueRound queues the items whose turn it is, and lets idle on-demand items go.
// It reports whether it left some out, for which pushes must then vouch.
func (r *Replica) queueRound(round uint32, now time.Time) (partial bool) {
	r.mu.Lock()
	defer r.unlock()
	stride := r.stride()
	for e := range r.sweep {
		switch {
		case e.busy:
		case e.evictable() && now.Sub(time.Unix(0, e.lastRead.Load())) > e.ns.idleTimeout():
			e.ns.evictions++
			r.forget(e)
		case e.turn%stride == round%stride || e.stale || e.trouble != nil || !e.checked:
			r.enqueue(e, routine)
		default:
			r.arm(e, now)
		}
	}
	return stride > 1
}

// pollCost is about what one poll of the entry costs on the wire.
func (e *entry) pollCost() int { return pollOverhead + len(e.ns.Name) + len(e.name) + len(item.Hash{}) }

// stride is the number of rounds in which every item gets one turn.
func (r *Replica) stride() uint32 {
	if !r.link.pushes || r.census.all <= pollAll {
		return 1
	}
	return uint32(float64(r.census.pollBytes)/(idleBudget*r.options.PollInterval.Seconds())) + 1
}

// vouch confirms every settled item as of a time at which the connection that carries the pushes was known to work.
func (r *Replica) vouch(at time.Time) {
	r.mu.Lock()
	defer r.unlock()
	for e := range r.sweep {
		if r.link.interrupted {
			return
		}
		state := e.state()
		if (state == item.Fresh || state == item.Absent) && e.queued == idle && !e.busy && !e.touched && at.After(e.confirmed) {
			e.confirmed = at
		}
	}
}
