package sync_test

import (
	"testing"
	"time"

	"github.com/wakusync/wakusync/item"
	wsync "github.com/wakusync/wakusync/sync"
)

var body = []byte("a body")

func TestWhatBecomesOfAMissingItem(t *testing.T) {
	flush := func(f *fixture) { f.server.Do("FLUSHALL") }
	del := func(f *fixture) { f.server.Do("DEL", key) }
	remove := func(f *fixture) { f.remove(id) }
	for name, test := range map[string]struct {
		policy    string
		ttl       time.Duration
		foreign   bool
		onMissing wsync.OnMissing
		happens   func(*fixture)
		kept      bool
	}{
		"flushed":                       {happens: flush, kept: true},
		"restarted empty":               {happens: func(f *fixture) { f.server.Restart() }, kept: true},
		"possibly evicted":              {policy: "allkeys-lru", happens: del, kept: true},
		"possibly evicted for its TTL":  {policy: "volatile-lru", ttl: time.Hour, happens: del, kept: true},
		"deleted, having no TTL":        {policy: "volatile-lru", happens: del},
		"deleted":                       {happens: del},
		"deleted, policy unknown":       {happens: func(f *fixture) { f.server.Do("ACL", "SETUSER", "default", "-info"); del(f) }, kept: true},
		"removed":                       {policy: "allkeys-lru", happens: remove},
		"another client's, flushed":     {foreign: true, happens: flush},
		"another client's, told keep":   {foreign: true, onMissing: wsync.Keep, happens: del, kept: true},
		"another client's, and removed": {foreign: true, onMissing: wsync.Keep, happens: remove},
		"deleted, told keep":            {onMissing: wsync.Keep, happens: del, kept: true},
		"removed, told keep":            {onMissing: wsync.Keep, happens: remove},
		"flushed, told drop":            {onMissing: wsync.Drop, happens: flush},
		"given a TTL unseen, which ran out": {policy: "allkeys-lru", happens: func(f *fixture) {
			f.offline(func() {
				f.rules.TTL = time.Millisecond
				f.publish(id, body)
				f.await("expiry", func() bool { return f.server.Int("EXISTS", key) == 0 })
			})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			if test.policy != "" {
				f.server.Do("CONFIG", "SET", "maxmemory-policy", test.policy)
			}
			f.rules.TTL, f.ns.OnMissing = test.ttl, test.onMissing
			f.start()
			if test.foreign {
				f.server.HashedPut(id, body, time.Hour)
			} else {
				f.publish(id, body)
			}
			f.awaitState(id, item.Fresh, body)
			if test.happens(f); !test.kept {
				f.awaitDropped(id)
				return
			}
			f.awaitState(id, item.Lost, body)
			fetched := f.counters().BytesFetched
			if f.serve(id, body); f.counters().BytesFetched != fetched {
				t.Error("the repair was downloaded")
			}
		})
	}
}

func TestAnItemBecomesOursWhenItsBytesArePublished(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.server.HashedPut(id, body, time.Hour)
	f.awaitState(id, item.Fresh, body)
	f.publish(id, body)
	f.settle(id)
	f.server.Do("FLUSHALL")
	f.awaitState(id, item.Lost, body)
}

func TestALostItemStaysLostUnderAnotherPolicyUntilItIsRemoved(t *testing.T) {
	f := newFixture(t, "--maxmemory-policy", "allkeys-lru")
	f.stateDir, f.options.PollInterval = f.tempDir, never
	f.start()
	f.serve(id, body)
	f.server.Do("DEL", key)
	f.awaitState(id, item.Lost, body)
	f.server.Do("CONFIG", "SET", "maxmemory-policy", "noeviction") // as on a replica that has been promoted
	f.start()
	f.awaitState(id, item.Lost, body)
	f.remove(id)
	f.awaitDropped(id)
	f.await("the disk copy and the memory go", func() bool { return f.filesOnDisk() == 0 && f.Status().MemoryUsed == 0 })
}

func TestATTLDropsAnItemEvenIfItIsLost(t *testing.T) {
	f := newFixture(t)
	f.options.PollInterval = never
	f.start()
	f.serve(id, body)
	f.server.Do("PEXPIRE", key, "500")
	f.await("the deadline is known", func() bool { return !f.Item(id).Deadline.IsZero() || f.Item(id).State == item.Absent })
	f.server.Do("FLUSHALL")
	f.awaitDropped(id)
}
