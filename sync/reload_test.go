package sync_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/wakusync/wakusync/internal/bodytest"
	"github.com/wakusync/wakusync/item"
	wsync "github.com/wakusync/wakusync/sync"
)

func TestAReloadKeepsWhatIsStillFollowed(t *testing.T) {
	f := newFixture(t)
	f.start()
	body, other := bodytest.Random(1, 100_000), item.ID{Namespace: "other", Name: "x"}
	f.serve(id, body)
	f.serve(named("y"), body)
	f.publish(other, []byte("other"))
	fetched := f.counters().BytesFetched
	f.options.Namespaces = []wsync.Namespace{{Name: "n", Names: item.Patterns{"x"}}, {Name: "other"}}
	f.check(f.Reload(t.Context(), f.options))
	f.awaitState(other, item.Fresh, []byte("other"))
	f.expect(id, body)
	f.expectError(named("y"), wsync.ErrNotFollowed)
	if f.counters().BytesFetched != fetched {
		t.Error("a body was downloaded again")
	}
}

func TestANamespaceTurnedOnDemandGivesUpItsDiskCopies(t *testing.T) {
	f := newFixture(t)
	f.stateDir = f.tempDir
	f.start()
	f.serve(id, body)
	f.await("the copy is written", func() bool { return f.filesOnDisk() == 2 })
	options := f.options
	options.Namespaces = []wsync.Namespace{{Name: "n", OnDemand: true}}
	f.check(f.Reload(t.Context(), options))
	f.await("the copy goes", func() bool { return f.filesOnDisk() == 0 })
	f.check(f.Reload(t.Context(), f.options))
	f.await("the copy is back", func() bool { return f.filesOnDisk() == 2 })
}

func TestReportsOfManyItemsStayWholeDuringReloads(t *testing.T) {
	f := newFixture(t)
	const count = 2500 // so that a pass over them pauses
	f.server.Do("DEBUG", "POPULATE", fmt.Sprint(count), "n:")
	f.ns.Layout.Kind, f.options.PollInterval = item.Spring, never
	f.start()
	reloaded := make(chan struct{})
	var reporting sync.WaitGroup
	defer reporting.Wait()
	defer close(reloaded)
	reporting.Go(func() {
		for {
			listed, counted, ready := len(f.Items("")), f.Status().Namespaces[0].States[item.Fresh], f.Ready()
			if listed != count || counted != count || ready != nil {
				t.Errorf("%d listed and %d counted; ready: %v", listed, counted, ready)
				return
			}
			select {
			case <-reloaded:
				return
			default:
			}
		}
	})
	for range 10 {
		f.check(f.Reload(t.Context(), f.options))
	}
}
