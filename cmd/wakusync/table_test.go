package main

import (
	"strings"
	"testing"
	"time"
)

func TestATableGivesUpSpareColumnsAndNeverCutsAName(t *testing.T) {
	long := "site/" + strings.Repeat("x", 35)
	items := table{header: []string{"ITEM", "HASH", "SIZE", "PUBLISHED"}, name: "ITEM", spare: []string{"PUBLISHED", "SIZE"}}
	items.add("geo/商品", "3e617633f762", "6.0 MiB", "5s ago")
	items.add(long, "ef4afa5ed44b", "7 B", "3d ago")
	whole := `
ITEM                                      HASH          SIZE     PUBLISHED
geo/商品                                  3e617633f762  6.0 MiB  5s ago
site/xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx  ef4afa5ed44b  7 B      3d ago
`
	for width, want := range map[int]string{0: whole, 74: whole, 65: `
ITEM                                      HASH          SIZE …
geo/商品                                  3e617633f762  6.0 MiB
site/xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx  ef4afa5ed44b  7 B
`, 40: `
ITEM                      HASH …
geo/商品                  3e617633f762
site/xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx
                          ef4afa5ed44b
`} {
		if got := "\n" + items.render(width); got != want {
			t.Errorf("in %d columns:%swant:%s", width, got, want)
		}
	}
}

func TestTimesAreShortInBothDirections(t *testing.T) {
	now := time.Now()
	for want, at := range map[string]time.Time{
		"-": {}, "0s ago": now, "90s ago": now.Add(-90 * time.Second), "3d ago": now.Add(-73 * time.Hour), "in 59m": now.Add(time.Hour - 1),
	} {
		if got := timeText(at, now); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
