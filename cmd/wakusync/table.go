package main

import (
	"io"
	"slices"
	"strings"

	"github.com/rivo/uniseg"
)

const (
	gap = "  "
	// nameRoom is the width up to which names are worth more than spare columns.
	nameRoom = 32
)

// table is rows under a header. Cells must already be safe for a terminal.
//
// In a pipe it is whole. On a terminal that is too narrow it loses spare columns, which its header then marks
// with "…", and a name that still does not fit gets a line of its own. No cell is ever cut.
type table struct {
	indent string
	header []string
	name   string   // the column whose cells can have any length
	spare  []string // the columns that can go, the least useful first
	rows   [][]string
}

func (t *table) add(cells ...string) { t.rows = append(t.rows, cells) }

func (t *table) write(out io.Writer) error {
	_, err := io.WriteString(out, t.render(terminalWidth(out)))
	return err
}

// fit returns the width of each column, or 0 for one that is left out. A width of 0 is no limit.
func (t *table) fit(width int) []int {
	widths := make([]int, len(t.header))
	for _, row := range append([][]string{t.header}, t.rows...) {
		for i, cell := range row {
			widths[i] = max(widths[i], uniseg.StringWidth(cell))
		}
	}
	if width == 0 {
		return widths
	}
	name := slices.Index(t.header, t.name)
	room := width - len(t.indent) // for names, once the other columns have theirs
	for i, w := range widths {
		if i != name {
			room -= w + len(gap)
		}
	}
	for n, spare := range t.spare {
		if room >= min(widths[name], nameRoom) {
			break
		}
		i := slices.Index(t.header, spare)
		room, widths[i] = room+widths[i]+len(gap), 0
		if n == 0 {
			room -= uniseg.StringWidth(" …")
		}
	}
	widths[name] = min(widths[name], max(room, len(t.name)))
	return widths
}

func (t *table) render(width int) string {
	widths := t.fit(width)
	var text strings.Builder
	for n, row := range append([][]string{t.header}, t.rows...) {
		line := t.indent
		for i, cell := range row {
			if widths[i] == 0 {
				continue
			}
			if uniseg.StringWidth(cell) > widths[i] {
				text.WriteString(t.indent + cell + "\n")
				cell = ""
			}
			line += cell + strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell)) + gap
		}
		if line = strings.TrimRight(line, " "); n == 0 && slices.Contains(widths, 0) {
			line += " …"
		}
		text.WriteString(line + "\n")
	}
	return text.String()
}
