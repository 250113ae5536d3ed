package cache

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/rueidis"

	"github.com/wakusync/wakusync/item"
)

// shard is a primary, known by one of its slots so that commands without a key can be sent to it.
type shard struct{ slot uint16 }

func (c *Client) isCluster() bool { return c.quick().Mode() == rueidis.ClientModeCluster }

func (c *Client) shardOf(key string) shard {
	if !c.isCluster() {
		return shard{}
	}
	return shard{slotOf(key)}
}

// on sends a command to one primary.
func (c *Client) on(ctx context.Context, s shard, command rueidis.Completed) rueidis.RedisResult {
	if c.isCluster() {
		command = command.SetSlot(slotTag(s.slot))
	}
	return c.quick().Do(ctx, command)
}

// shards returns every primary. It reaches each one with a command that has a key, so that rueidis
// learns of a slot that has moved and opens the connection on which that primary's pushes arrive.
// If some do not answer, it returns the others and an error.
func (c *Client) shards(ctx context.Context) ([]shard, error) {
	if !c.isCluster() {
		// A server that cannot save refuses PING as it does writes, but still answers reads.
		if err := c.doMulti(ctx, c.quick().B().Ping().Build())[0].Error(); err != nil && !hasCode(err, "MISCONF") {
			return nil, c.explain(err)
		}
		return []shard{{}}, nil
	}
	all, err := c.primaries(ctx)
	probes := make([]rueidis.Completed, len(all))
	for i, s := range all {
		probes[i] = c.quick().B().Pttl().Key(receiptKey(slotTag(s.slot))).Build()
	}
	var reached []shard
	for i, result := range c.doMulti(ctx, probes...) {
		if failure := result.Error(); failure != nil && !hasCode(failure, "NOPERM") {
			err = failure
		} else {
			reached = append(reached, all[i])
		}
	}
	return reached, c.explain(err)
}

// primaries asks the nodes of a cluster in turn until one tells.
func (c *Client) primaries(ctx context.Context) ([]shard, error) {
	var ranges []rueidis.RedisMessage
	err := rueidis.ErrNoSlot
	for _, node := range c.quick().Nodes() {
		if ranges, err = node.Do(ctx, node.B().ClusterSlots().Build()).ToArray(); err == nil {
			break
		}
	}
	if err != nil {
		// Only a failure of its own makes rueidis ask the seed addresses again.
		ranges, err = c.quick().Do(ctx, c.quick().B().ClusterSlots().Build()).ToArray()
	}
	// The middle of a primary's widest range is the slot least likely to be on the move.
	widest, middles := make(map[string]int64), make(map[string]shard)
	for _, message := range ranges {
		if fields, _ := message.ToArray(); len(fields) >= 3 {
			first, _ := fields[0].AsInt64()
			last, _ := fields[1].AsInt64()
			if node := nodeName(fields[2]); last-first >= widest[node] {
				widest[node], middles[node] = last-first, shard{uint16((first+last)/2) % slotCount}
			}
		}
	}
	if err == nil && len(middles) == 0 {
		err = rueidis.ErrNoSlot
	}
	return slices.Collect(maps.Values(middles)), err
}

// nodeName returns the host and port of a node in a reply to CLUSTER SLOTS.
func nodeName(node rueidis.RedisMessage) (name string) {
	fields, _ := node.ToArray()
	for _, field := range fields[:min(len(fields), 2)] {
		name += field.String()
	}
	return name
}

// Memory is what a server says of its memory.
type Memory struct {
	Used int64
	// Max is maxmemory; zero means no limit.
	Max    int64
	Policy Policy
}

// Memory describes the primary that holds, or would hold, an item.
func (c *Client) Memory(ctx context.Context, id item.ID) (Memory, error) {
	return c.memory(ctx, c.shardOf(c.Key(id)))
}

func (c *Client) memory(ctx context.Context, s shard) (Memory, error) {
	fields, err := c.info(ctx, s, "memory")
	return Memory{
		Used:   fields.number("used_memory") - fields.number("mem_not_counted_for_evict"),
		Max:    fields.number("maxmemory"),
		Policy: Policy(fields["maxmemory_policy"]),
	}, err
}

// info holds the fields of a reply to INFO.
type info map[string]string

func (i info) number(field string) int64 {
	n, _ := strconv.ParseInt(i[field], 10, 64)
	return n
}

func (c *Client) info(ctx context.Context, s shard, section string) (info, error) {
	reply, err := c.on(ctx, s, c.quick().B().Info().Section(section).Build()).ToString()
	fields := make(info)
	for line := range strings.Lines(reply) {
		if field, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[field] = value
		}
	}
	return fields, c.explain(err)
}
