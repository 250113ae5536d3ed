package sync

import (
	"time"

	"github.com/wakusync/wakusync/item"
)

// Status is a replica's account of itself at one moment.
type Status struct {
	// Synced is set once the first pass over Redis has been completed.
	Synced bool
	// Restored says that bodies were loaded from the disk copy.
	Restored bool
	// Connected says whether the last attempt to ask Redis succeeded.
	Connected bool
	// Error says why not, or what holds up the first pass, such as a node of a cluster that is down.
	Error string
	// Pushes says whether Redis signals changes. Without them, a change is seen at the next poll.
	Pushes      bool
	MemoryUsed  int64
	MemoryLimit int64
	Namespaces  []NamespaceStatus // by name
}

// NamespaceStatus sums up one namespace.
type NamespaceStatus struct {
	Name     string
	Kind     item.Kind
	OnDemand bool
	Names    item.Patterns
	// States counts the items in each state, and Bytes the size of their bodies.
	States map[item.State]int
	Bytes  int64
	// OldestConfirmed is the earliest ItemStatus.Confirmed of the bodies held, and LastPublished the latest Published.
	OldestConfirmed time.Time
	LastPublished   time.Time
	Counters
}

// Counters only grow, for as long as the namespace is followed.
type Counters struct {
	Hits      int64 // reads answered from memory
	Misses    int64 // reads that had to wait for Redis, or found nothing
	Fetches   int64 // versions downloaded
	Swaps     int64
	Evictions int64 // on-demand items that left to save memory
	Errors    int64 // failed downloads, refused versions and failed deliveries
	// BytesFetched is what was downloaded, and BytesSaved how much more the whole bodies would have been.
	BytesFetched int64
	BytesSaved   int64
}

// ItemStatus describes one item on a replica.
type ItemStatus struct {
	ID    item.ID
	State item.State
	// Hash is the version held, and zero if there is none.
	Hash        item.Hash
	Size        int64
	ContentType string
	// SignedOrder tells one signing of the same bytes from the next. It is zero without trusted keys.
	SignedOrder uint64
	// Published is when the version was published or, if another client wrote it, first seen here.
	Published time.Time
	// Confirmed is when Redis last confirmed it. Deadline is when its TTL runs out, or zero.
	Confirmed time.Time
	Deadline  time.Time
	// Servable says whether a read would get the body now.
	Servable bool
	// Delivered says that the version has been mirrored and its hook has run, or that there is neither.
	Delivered bool
	// Rejected is the version in Redis that failed a check, if State says so.
	Rejected item.Hash
	// Error is the current trouble, if any.
	Error string

	Hits         int64
	BytesFetched int64
	BytesSaved   int64
}
