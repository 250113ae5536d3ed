package sync

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wakusync/wakusync/store"
)

// Limits on what a replica keeps track of.
const (
	maxItems    = 1_000_000
	maxLookups  = 4096  // reads of unknown names that wait for Redis
	maxAbsences = 16384 // names remembered as absent
	// entryCost is a generous guess at what an item costs beside its body.
	entryCost = 1 << 10
)

// census counts entries.
type census struct {
	all       int
	guessed   int
	unchecked int
	pollBytes int // what it costs to poll them all
	turns     uint32
}

func (r *Replica) itemLimit() int {
	if r.options.MemoryLimit == 0 {
		return maxItems
	}
	return int(min(maxItems, max(r.options.MemoryLimit/entryCost, 2*maxLookups)))
}

// entryFor returns the entry of a name, which it makes if there is none.
func (r *Replica) entryFor(ns *namespace, name string) (*entry, error) {
	if e := ns.entries[name]; e != nil {
		return e, nil
	}
	if limit := r.itemLimit(); r.census.all >= limit && !r.evict(0) {
		return nil, fmt.Errorf("this daemon already follows %d items, which is its limit", limit)
	}
	r.census.all++
	r.census.unchecked++
	r.census.turns++
	e := &entry{ns: ns, name: strings.Clone(name), turn: r.census.turns}
	e.lastRead.Store(time.Now().UnixNano())
	ns.entries[e.name] = e
	r.census.pollBytes += e.pollCost()
	return e, nil
}

// settleGuess notes that an entry no longer counts as a lookup.
func (r *Replica) settleGuess(e *entry) {
	if e.guessed {
		e.guessed = false
		r.census.guessed--
	}
}

func (r *Replica) markChecked(e *entry) {
	if !e.checked {
		e.checked = true
		r.census.unchecked--
	}
}

// hold makes body, which may be nil, the one that an entry holds.
func (r *Replica) hold(e *entry, body *store.Body) {
	e.ns.bytes += body.Size() - e.body.Size()
	r.later(e.body.Release)
	e.body = body
}

// forget takes an entry out of the replica.
func (r *Replica) forget(e *entry) {
	if e.body != nil || e.trouble != nil {
		r.watchers.tell(e.id())
		r.markUnsaved(e)
	}
	r.settleGuess(e)
	r.markChecked(e)
	r.hold(e, nil)
	e.gone, e.absent = true, false // so that its readers look again
	e.adoptWaiters()
	e.wakeWaiters(nil)
	if e.timer != nil {
		e.timer.Stop()
	}
	delete(e.ns.entries, e.name)
	r.census.all--
	r.census.pollBytes -= e.pollCost()
}

func (e *entry) evictable() bool {
	return e.ns.OnDemand && !e.busy && e.next == nil && e.current == nil
}

// evict lets the least recently read on-demand items go, to make room for bytes more. It takes a twentieth of
// them at least, so that sorting is rare, and none if all of them would not be enough.
func (r *Replica) evict(bytes int64) bool {
	type candidate struct {
		*entry
		read int64
	}
	var candidates []candidate
	var total int64
	for _, ns := range r.namespaces {
		if !ns.OnDemand {
			continue
		}
		for _, e := range ns.entries {
			if e.evictable() {
				candidates = append(candidates, candidate{e, e.lastRead.Load()})
				total += e.body.Size()
			}
		}
	}
	if len(candidates) == 0 || total < bytes {
		return false
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.read, b.read) })
	for i, c := range candidates {
		if bytes <= 0 && i > len(candidates)/20 {
			break
		}
		bytes -= c.body.Size()
		c.ns.evictions++
		r.forget(c.entry)
	}
	return true
}

// makeRoom evicts on-demand items if bytes more would pass the memory limit. It reports whether there
// is room now or may be in a moment: an item cannot go while it is being polled, nor its body while it is being read.
func (r *Replica) makeRoom(bytes int64) bool {
	over := r.memory.Used() + bytes - r.memory.Limit()
	if r.memory.Limit() == 0 || over <= 0 {
		return true
	}
	r.mu.Lock()
	defer r.unlock()
	if r.evict(over) {
		return true
	}
	staying, onDemand := bytes, false
	for _, ns := range r.namespaces {
		if onDemand = onDemand || ns.OnDemand; !ns.OnDemand {
			staying += ns.bytes
		}
	}
	return onDemand && staying <= r.memory.Limit()
}
