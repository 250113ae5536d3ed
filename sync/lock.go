package sync

import "iter"

// sweepStep is the number of entries that a pass over all of them takes between two pauses.
const sweepStep = 1024

// later keeps slow work, such as logging and unmapping, from running under the mutex.
func (r *Replica) later(work func()) { r.deferred = append(r.deferred, work) }

// unlock releases the write lock and does what was left for later.
func (r *Replica) unlock() {
	deferred := r.deferred
	r.deferred = nil
	r.mu.Unlock()
	for _, work := range deferred {
		work()
	}
}

// pause lets others have the mutex for a moment. The caller holds the write lock.
func (r *Replica) pause() {
	r.unlock()
	r.mu.Lock()
}

// pauseReading is pause for a caller with the read lock: a writer that waits for it holds up every later read.
func (r *Replica) pauseReading() {
	r.mu.RUnlock()
	r.mu.RLock()
}

// sweep yields the entries of a namespace, and calls pause now and then.
// A name whose entry is made meanwhile may be left out, or come twice.
func (ns *namespace) sweep(pause func()) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		count := 0
		for _, e := range ns.entries {
			if !yield(e) {
				return
			}
			if count++; count%sweepStep == 0 {
				pause()
			}
		}
	}
}

// sweep yields the entries of every namespace. The caller holds the write lock.
func (r *Replica) sweep(yield func(*entry) bool) {
	for _, ns := range r.namespaces {
		for e := range ns.sweep(r.pause) {
			if !yield(e) {
				return
			}
		}
	}
}
