package sync

import (
	"context"
	"time"

	"github.com/wakusync/wakusync/internal/clock"
	"github.com/wakusync/wakusync/item"
	"github.com/wakusync/wakusync/store"
)

const (
	// saveRetry is the pause after the disk has refused a write.
	saveRetry = 5 * time.Second
	// Readers who wake at a swap go first: every write waits headStart, and that of a large body a breather.
	headStart    = time.Millisecond
	breather     = time.Second
	breatherFrom = 16 << 20
)

// diskCopy writes behind the swaps, so that no trouble with the disk can hold one up.
type diskCopy struct {
	*store.Disk
	wake    signal
	unsaved map[item.ID]struct{}  // guarded by the replica's mutex
	saved   map[item.ID]item.Hash // the records on disk and their bodies; the saver's alone
}

// mark has the saver look at an item, if there is a disk copy. The caller holds the replica's mutex.
func (d *diskCopy) mark(id item.ID) {
	if d != nil {
		d.unsaved[id] = struct{}{}
		d.wake.raise()
	}
}

func (r *Replica) markUnsaved(e *entry) {
	if !e.ns.OnDemand {
		e.savedDeadline = unixMilli(e.deadline)
		r.disk.mark(e.id())
	}
}

// unixMilli is the inverse of item.Time.
func unixMilli(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// keepSaving brings the disk copy up to date whenever it falls behind, and once more when ctx ends.
func (r *Replica) keepSaving(ctx context.Context) {
	confirming := time.After(time.Second)
	var failure error
	for ctx.Err() == nil {
		select {
		case <-r.disk.wake:
			_ = clock.Sleep(ctx, headStart)
		case <-confirming:
			r.saveConfirmations()
			confirming = time.After(time.Second + time.Duration(len(r.disk.saved))*time.Millisecond)
			continue
		case <-ctx.Done():
		}
		switch err := r.saveChanges(ctx); {
		case err != nil:
			if failure == nil {
				r.log.Error("cannot write to state_dir; serving goes on, but a restart will find older copies", "error", err)
			}
			failure = err
			_ = clock.Sleep(ctx, saveRetry)
		case failure != nil:
			r.log.Info("state_dir is up to date again")
			failure = nil
		}
	}
	_ = r.saveChanges(ctx) // what changed during the last pass; a failure has been logged before
	r.saveConfirmations()
}

func (r *Replica) saveChanges(ctx context.Context) (failure error) {
	r.mu.Lock()
	unsaved := r.disk.unsaved
	r.disk.unsaved = make(map[item.ID]struct{})
	r.unlock()
	var large []item.ID
	save := func(id item.ID) {
		if err := r.save(id); err != nil {
			failure = err
			r.mu.Lock()
			r.disk.mark(id)
			r.unlock()
		}
	}
	for id := range unsaved {
		if status := r.Item(id); status.Size >= breatherFrom && !r.disk.saved[id].IsZero() {
			large = append(large, id)
		} else {
			save(id)
		}
	}
	if len(large) > 0 {
		_ = clock.Sleep(ctx, breather)
	}
	for _, id := range large {
		save(id)
	}
	return failure
}

func (r *Replica) save(id item.ID) error {
	record, body := r.recordOf(id)
	defer body.Release()
	previous, onDisk := r.disk.saved[id]
	if body != nil || record.Floor.Order != 0 {
		err := r.disk.Save(record, body, previous)
		if err == nil {
			r.disk.saved[id] = body.Hash()
		}
		if err == nil || body != nil {
			return err
		}
		// Even on a full disk, a removed body must not come back.
		if r.disk.Remove(id, previous) == nil {
			delete(r.disk.saved, id)
		}
		return err
	}
	if onDisk {
		if err := r.disk.Remove(id, previous); err != nil {
			return err
		}
		delete(r.disk.saved, id)
	}
	return nil
}

// recordOf returns what the disk should hold of an item: its version, or only its highest signed order, or nothing.
func (r *Replica) recordOf(id item.ID) (store.Record, *store.Body) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	ns, e, err := r.lookup(id)
	if err != nil || ns.OnDemand {
		return store.Record{}, nil
	}
	record := store.Record{ID: id, KeyPrefix: ns.keyPrefix()}
	if e == nil || e.body == nil {
		record.Floor = ns.floors[id.Name]
		return record, nil
	}
	record.Version, record.Deadline, record.Lost = e.version, e.deadline, e.lost
	record.Confirmed, record.Heard = e.confirmed, e.heard
	return record, e.body.Retain()
}

func (r *Replica) saveConfirmations() {
	for id, hash := range r.disk.saved {
		if status := r.Item(id); status.Hash == hash && !hash.IsZero() {
			_ = r.disk.Confirm(id, status.Confirmed) // if it fails, the copy merely looks older than it is
		}
	}
}
