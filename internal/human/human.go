// Package human writes quantities as messages and tables show them.
package human

import "github.com/dustin/go-humanize"

// Size returns a number of bytes in binary units, such as "77 MiB". One below zero counts as none.
func Size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
