package cache

import (
	"context"
	"strings"

	"github.com/wakusync/wakusync/item"
)

// scanCount keeps one SCAN to about half a millisecond of Redis's time.
const scanCount = 1000

// Scan calls found with the items of a namespace, some at a time, and may name one twice. With the
// empty namespace it finds every hashed item; a namespace that Options.Layouts does not list is then
// taken to end at its first colon. If a primary cannot be reached, it scans the others and returns an error.
func (c *Client) Scan(ctx context.Context, namespace string, found func([]item.ID) error) error {
	prefix := c.layout(namespace).KeyPrefix
	if namespace == "" {
		prefix = strings.TrimSuffix(prefix, ":")
	}
	return c.scanKeys(ctx, prefix, func(keys []string) error {
		ids := make([]item.ID, 0, len(keys))
		for _, key := range keys {
			id := item.ID{Namespace: namespace, Name: strings.TrimPrefix(key, prefix)}
			if namespace == "" {
				id.Namespace, id.Name, _ = strings.Cut(id.Name, ":")
				if configured, ok := c.configuredID(key); ok {
					id = configured
				}
			}
			if id.Check() == nil {
				ids = append(ids, id)
			}
		}
		return found(ids)
	})
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

func (c *Client) scanKeys(ctx context.Context, prefix string, found func(keys []string) error) error {
	shards, unreached := c.shards(ctx)
	pattern := globEscaper.Replace(prefix) + "*"
	for _, s := range shards {
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			page, err := c.on(ctx, s, c.quick().B().Scan().Cursor(cursor).Match(pattern).Count(scanCount).Build()).AsScanEntry()
			if err != nil {
				unreached = c.explain(err)
				break
			}
			if cursor = page.Cursor; len(page.Elements) > 0 {
				if err := found(page.Elements); err != nil {
					return err
				}
			}
		}
	}
	return unreached
}
