package sync

import (
	"cmp"
	"slices"
	"time"

	"github.com/wakusync/wakusync/item"
)

// Status sums up the replica.
func (r *Replica) Status() Status {
	r.mu.RLock()
	defer r.mu.RUnlock()
	status := Status{
		Synced: r.link.synced, Restored: r.link.restored, Connected: r.link.connected, Pushes: r.link.pushes && r.link.connected,
		MemoryUsed: r.memory.Used(), MemoryLimit: r.memory.Limit(),
	}
	if err := r.link.trouble(); err != nil {
		status.Error = err.Error()
	}
	for _, ns := range r.namespaces {
		status.Namespaces = append(status.Namespaces, r.sumUp(ns))
	}
	slices.SortFunc(status.Namespaces, func(a, b NamespaceStatus) int { return cmp.Compare(a.Name, b.Name) })
	return status
}

func (r *Replica) sumUp(ns *namespace) NamespaceStatus {
	status := NamespaceStatus{
		Name: ns.Name, Kind: ns.kind(), OnDemand: ns.OnDemand, Names: ns.Names, States: make(map[item.State]int), Bytes: ns.bytes,
		Counters: Counters{
			Hits: ns.hits.Load(), Misses: ns.misses.Load(), Fetches: ns.fetches, Swaps: ns.swaps, Evictions: ns.evictions,
			Errors: ns.failures, BytesFetched: ns.fetched.Load(), BytesSaved: ns.saved.Load(),
		},
	}
	var published int64
	for e := range ns.sweep(r.pauseReading) {
		if e.guessed {
			continue
		}
		if status.States[e.state()]++; e.body == nil {
			continue
		}
		published = max(published, e.version.Published)
		if status.OldestConfirmed.IsZero() || e.confirmed.Before(status.OldestConfirmed) {
			status.OldestConfirmed = e.confirmed
		}
	}
	status.LastPublished = item.Time(published)
	return status
}

// Item describes one item without asking anybody. One that the replica does not know is Absent.
func (r *Replica) Item(id item.ID) ItemStatus {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if _, e, _ := r.lookup(id); e != nil {
		return r.describe(e, time.Now())
	}
	return ItemStatus{ID: id, State: item.Absent}
}

// Items describes the items of one namespace, or of all if it is "", in order.
func (r *Replica) Items(namespace string) []ItemStatus {
	var items []ItemStatus
	now := time.Now()
	r.mu.RLock()
	for name, ns := range r.namespaces {
		if namespace != "" && name != namespace {
			continue
		}
		count := len(ns.entries)
		r.mu.RUnlock()
		items = slices.Grow(items, count) // tens of megabytes at times
		r.mu.RLock()
		for e := range ns.sweep(r.pauseReading) {
			if !e.guessed {
				items = append(items, r.describe(e, now))
			}
		}
	}
	r.mu.RUnlock()
	slices.SortFunc(items, func(a, b ItemStatus) int { return a.ID.Compare(b.ID) })
	return slices.CompactFunc(items, func(a, b ItemStatus) bool { return a.ID == b.ID })
}

func (r *Replica) describe(e *entry, now time.Time) ItemStatus {
	status := ItemStatus{
		ID: e.id(), State: e.state(), Error: e.problem(), SignedOrder: e.signedOrder(),
		Hits: e.hits.Load(), BytesFetched: e.fetched.Load(), BytesSaved: e.saved.Load(),
	}
	if e.trouble != nil {
		status.Rejected = e.trouble.hash
	}
	if e.stale && r.link.down != nil {
		status.Error = r.link.down.Error()
	}
	if e.body != nil {
		status.Hash, status.Size, status.ContentType = e.body.Hash(), e.body.Size(), e.version.ContentType
		status.Published, status.Confirmed, status.Deadline = item.Time(e.version.Published), e.confirmed, e.deadline
		status.Servable = e.ns.refusal(&e.holding, e.stale, now) == nil
		status.Delivered = e.delivered || !e.ns.Delivers
	}
	return status
}
