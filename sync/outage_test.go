package sync_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/wakusync/wakusync/item"
	"github.com/wakusync/wakusync/publisher"
	wsync "github.com/wakusync/wakusync/sync"
)

func TestACopyTooOldToServeWaitsForItsFirstCheck(t *testing.T) {
	f := newFixture(t)
	f.stateDir, f.options.PollInterval = f.tempDir, never
	f.start()
	f.serve(id, body)
	f.stop()
	records, _ := filepath.Glob(filepath.Join(f.stateDir, "bodies", "*.json"))
	f.check(os.Chtimes(records[0], time.Time{}, time.Now().Add(-2*time.Hour)))

	f.ns.MaxStale = time.Hour
	f.launch()
	f.expect(id, body)
}

func TestServeExpiredHoldsBeforeASilentLinkIsNoticed(t *testing.T) {
	f := newFixture(t)
	f.options.Redis.Timeout, f.options.PollInterval = time.Hour, never
	f.ns.ServeExpired = time.Hour
	f.start()
	f.await("the link goes silent before the TTL runs out", func() bool {
		f.link.Restore()
		f.publish(id, body)
		f.server.Do("PEXPIRE", key, "1000")
		f.settle(id)
		f.link.Silence()
		left := time.Until(f.Item(id).Deadline)
		return left > 0 && left <= time.Second
	})
	f.await("the TTL runs out", func() bool { return time.Now().After(f.Item(id).Deadline) })
	f.expect(id, body)
}

func TestAFirstSyncThatCannotFinishSaysWhy(t *testing.T) {
	f := newFixture(t)
	f.ns.Names = item.Patterns{"x"}
	f.publish(id, body)
	f.server.Do("ACL", "SETUSER", "default", "resetkeys", "~elsewhere")
	f.start()
	if err := f.Ready(); err == nil || !strings.Contains(err.Error(), "denied") || !strings.Contains(f.Status().Error, "denied") {
		t.Errorf("ready: %v; status %+v", err, f.Status())
	}
	f.server.Do("ACL", "SETUSER", "default", "allkeys")
	f.await("it is ready", func() bool { return f.Ready() == nil && f.Status().Error == "" })
}

func TestAnOutageIsNeverAMiss(t *testing.T) {
	f := newFixture(t)
	f.options.Namespaces = []wsync.Namespace{{Name: "n"}, {Name: "strict", MaxStale: 2 * time.Second}, {Name: "lenient", ServeExpired: time.Hour}}
	f.stateDir = f.tempDir
	f.start()
	strict, lenient, expiring := item.ID{Namespace: "strict", Name: "x"}, item.ID{Namespace: "lenient", Name: "x"}, named("expiring")
	f.serve(id, body)
	f.serve(strict, body)
	f.expectError(named("unknown"), wsync.ErrNotFound)
	f.rules.TTL = 3 * time.Second
	f.serve(lenient, body)
	f.serve(expiring, body)

	f.link.Cut()
	f.rules.TTL = time.Hour
	_, err := f.publisher().Touch(t.Context(), expiring, publisher.Request{})
	f.check(err)
	f.await("the limits pass", func() bool { return !f.Item(strict).Servable && !f.Item(expiring).Servable })
	for range 2 {
		f.awaitState(id, item.Stale, body)
		f.expect(lenient, body)
		for _, id := range []item.ID{strict, expiring, named("unknown")} {
			f.expectError(id, wsync.ErrUnavailable)
		}
		if status := f.Item(strict); f.Ready() == nil || time.Since(status.Confirmed) < 2*time.Second || !strings.Contains(status.Error, "cannot reach Redis") {
			t.Errorf("ready: %v; status %+v", f.Ready(), status)
		}
		f.check(f.Healthy())
		f.start() // the disk copy remembers deadlines and confirmations
	}

	f.link.Restore()
	f.awaitState(strict, item.Fresh, body)
	f.awaitState(expiring, item.Fresh, body)
	f.awaitDropped(lenient)
	if fetched := f.counters().BytesFetched; fetched != 0 {
		t.Errorf("downloaded %d bytes", fetched)
	}
}
