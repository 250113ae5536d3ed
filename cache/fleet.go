package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

const (
	// reportPrefix starts the key of each daemon's report: a hash, whose fields mean nothing to this package.
	reportPrefix = "@@wakusync:fleet:"
	// ReportLife is how long a report outlives its last write or renewal.
	ReportLife = 25 * time.Second
	// ReportBatch is the most fields that one command writes or reads.
	ReportBatch = 256
)

var reportSeconds = strconv.Itoa(int(ReportLife.Seconds()))

// ReportEdit changes at most ReportBatch fields of a report.
type ReportEdit struct {
	// After is the mark of the edit that this one builds on; with "" it replaces the report. Mark is its own.
	After, Mark string
	// Fields holds the new values. An empty one deletes its field.
	Fields map[string]string
}

// editReport takes After, Mark, the life in seconds, and then fields and values. It answers the mark that it leaves.
var editReport = writeScript(`local key = KEYS[1]
if ARGV[1] == '' then redis.call('UNLINK', key) else
  local mark = redis.pcall('HGET', key, 'mark')
  if mark ~= ARGV[1] then return type(mark) == 'string' and mark or '' end
end
redis.call('HSET', key, 'mark', ARGV[2])
redis.call('EXPIRE', key, ARGV[3])
for i = 4, #ARGV, 2 do
  if ARGV[i + 1] == '' then redis.call('HDEL', key, ARGV[i]) else redis.call('HSET', key, ARGV[i], ARGV[i + 1]) end
end
return ARGV[2]`)

// EditReport makes an edit at one instant, renews the report, and returns the mark that it then has.
// If that is not edit.Mark, the report was lost, set back or taken over, and nothing was written.
func (c *Client) EditReport(ctx context.Context, id string, edit ReportEdit) (mark string, err error) {
	if edit.After == "" && c.forbidsReport(ctx, reportPrefix+id) {
		return "", fmt.Errorf("%w: this user may not write a report (`wakusync check` shows what the ACL lacks)", ErrDenied)
	}
	args := []string{edit.After, edit.Mark, reportSeconds}
	for field, value := range edit.Fields {
		args = append(args, field, value)
	}
	mark, err = c.eval(ctx, call{editReport, []string{reportPrefix + id}, args})[0].ToString()
	if err != nil {
		return "", c.explain(err)
	}
	return mark, nil
}

// reportIsForbidden answers 1 if Redis can tell that the ACL would refuse editReport on the key ARGV[1].
var reportIsForbidden = readScript(`local may, key = redis.acl_check_cmd, ARGV[1]
if not may or may('EVALSHA', '', 1, key) and may('UNLINK', key) and may('HSET', key, '', '') and may('EXPIRE', key, 1) then return 0 end
return 1`)

// forbidsReport asks first, since each refusal would enter ACL LOG and a daemon that only reads keeps trying.
func (c *Client) forbidsReport(ctx context.Context, key string) bool {
	forbidden, _ := c.on(ctx, c.shardOf(key), c.command(call{script: reportIsForbidden, args: []string{key}}, true)).AsBool()
	return forbidden
}

// RenewReport keeps a report for another ReportLife, in as few bytes as can be, and says whether it was there.
func (c *Client) RenewReport(ctx context.Context, id string) (bool, error) {
	found, err := c.quick().Do(ctx, c.commands(write{"EXPIRE", reportPrefix + id, []string{reportSeconds}})[0]).AsBool()
	return found, c.explain(err)
}

// RemoveReport deletes a report.
func (c *Client) RemoveReport(ctx context.Context, id string) error {
	return c.explain(c.quick().Do(ctx, c.quick().B().Unlink().Key(reportPrefix+id).Build()).Error())
}

// ReportIDs finds every report, in order.
func (c *Client) ReportIDs(ctx context.Context) ([]string, error) {
	var ids []string
	err := c.scanKeys(ctx, reportPrefix, func(keys []string) error {
		for _, key := range keys {
			ids = append(ids, strings.TrimPrefix(key, reportPrefix))
		}
		return nil
	})
	slices.Sort(ids)
	return slices.Compact(ids), err
}

// ReportPart is some fields of one report.
type ReportPart struct {
	// Values has one for each field that was asked for, and "" where there is none.
	Values []string
	// Silence is the time since the report was last written or renewed.
	Silence time.Duration
}

// ReadReports reads, in one pipeline, the given fields of each report. It leaves out
// those that have gone, and keys that no daemon wrote: of another type, or without an expiry.
func (c *Client) ReadReports(ctx context.Context, fields map[string][]string) (map[string]ReportPart, error) {
	var commands []rueidis.Completed
	spans := make(map[string][2]int, len(fields))
	for id, wanted := range fields {
		start := len(commands)
		for batch := range slices.Chunk(wanted, ReportBatch) {
			commands = append(commands, c.quick().B().Hmget().Key(reportPrefix+id).Field(batch...).Build())
		}
		spans[id] = [2]int{start, len(commands)}
		commands = append(commands, c.quick().B().Pttl().Key(reportPrefix+id).Build())
	}
	results := c.quick().DoMulti(ctx, commands...)
	parts := make(map[string]ReportPart, len(fields))
	for id, span := range spans {
		err := c.explain(firstError(results[span[0] : span[1]+1]))
		if err != nil && !errors.Is(err, ErrDamaged) {
			return nil, err
		}
		left, _ := results[span[1]].AsInt64()
		if err != nil || left < 0 {
			continue
		}
		part := ReportPart{Silence: max(ReportLife-time.Duration(left)*time.Millisecond, 0)}
		for _, result := range results[span[0]:span[1]] {
			values, _ := result.ToArray()
			for _, value := range values {
				part.Values = append(part.Values, text(value))
			}
		}
		parts[id] = part
	}
	return parts, nil
}

// ScanReport calls found with each field of a report that starts with prefix, and may name one twice.
func (c *Client) ScanReport(ctx context.Context, id, prefix string, found func(field, value string)) error {
	pattern := globEscaper.Replace(prefix) + "*"
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		page, err := c.quick().Do(ctx, c.quick().B().Hscan().Key(reportPrefix+id).Cursor(cursor).Match(pattern).Count(scanCount).Build()).AsScanEntry()
		if err != nil {
			return c.explain(err)
		}
		for i := 1; i < len(page.Elements); i += 2 {
			found(page.Elements[i-1], page.Elements[i])
		}
		cursor = page.Cursor
	}
	return nil
}
