package cache

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/rueidis"

	"github.com/wakusync/wakusync/item"
)

// Deployment is what Redis says of itself.
type Deployment struct {
	// Product is "redis" or "valkey". It and Version are empty if the server does not tell.
	Product, Version string
	// Mode is how the client treats it: "standalone", "sentinel" or "cluster".
	Mode string
	// Clustered and ReadOnly say that the server which answered is a node of a cluster, or a replica.
	Clustered, ReadOnly bool
	// Sentinel says that it is a Sentinel and holds no data.
	Sentinel  bool
	Primaries []Primary
	// Unreached is set if some primaries did not answer.
	Unreached error
}

// Primary describes one primary. The zero Primary is one that did not tell.
type Primary struct {
	Memory
	Replicas int
	Evicted  int64
}

// Inspect describes the deployment. It writes nothing.
func (c *Client) Inspect(ctx context.Context) (Deployment, error) {
	shards, err := c.shardsToInspect(ctx)
	if len(shards) == 0 {
		return Deployment{}, cmp.Or(err, c.explain(rueidis.ErrNoSlot))
	}
	d := Deployment{Mode: string(c.quick().Mode()), Unreached: err}
	hello, _ := c.on(ctx, shards[0], c.quick().B().Arbitrary("HELLO").Build()).AsMap()
	field := func(name string) string {
		if value, ok := hello[name]; ok && value.IsString() {
			return item.Printable(text(value))
		}
		return ""
	}
	d.Product, d.Version = field("server"), field("version")
	d.Clustered, d.Sentinel, d.ReadOnly = field("mode") == "cluster", field("mode") == "sentinel", field("role") == "replica"
	for _, s := range shards {
		memory, memoryErr := c.memory(ctx, s)
		replication, replicationErr := c.info(ctx, s, "replication")
		stats, statsErr := c.info(ctx, s, "stats")
		if err := errors.Join(memoryErr, replicationErr, statsErr); errors.Is(err, ErrUnavailable) {
			return d, cmp.Or(memoryErr, replicationErr, statsErr)
		}
		d.Primaries = append(d.Primaries, Primary{memory, int(replication.number("connected_slaves")), stats.number("evicted_keys")})
	}
	return d, nil
}

// shardsToInspect does not stop at a user who may not even PING.
func (c *Client) shardsToInspect(ctx context.Context) ([]shard, error) {
	if !c.isCluster() && hasCode(c.quick().Do(ctx, c.quick().B().Ping().Build()).Error(), "NOPERM") {
		return []shard{{}}, nil
	}
	return c.shards(ctx)
}

// Task is something that wakusync does in Redis, and needs permissions for.
type Task int

// The tasks of a daemon, and then those of a publisher.
const (
	Following Task = iota
	TellingLoss
	Renewing // for time_to_idle
	Reporting
	Publishing
	ReadingReports
)

// The keys that a permission is about.
const (
	noKey = iota
	itemKeys
	receiptKeys
	leaseKeys
	reportKeys
)

// needs returns the commands that a task runs on each family of keys.
func needs(task Task, kind item.Kind) map[int]string {
	reads, writes := "EVALSHA_RO EVAL_RO PTTL HGET HMGET HSTRLEN", "EVALSHA EVAL TYPE HKEYS HSET HDEL"
	if kind != item.Hashed {
		reads, writes = "EVALSHA_RO EVAL_RO PTTL GET STRLEN GETRANGE", "SET"
	}
	switch {
	case task == Following:
		return map[int]string{noKey: "PING SCAN", itemKeys: reads}
	case task == TellingLoss && kind == item.Hashed:
		return map[int]string{noKey: "INFO", receiptKeys: "GET PTTL"}
	case task == Renewing:
		return map[int]string{itemKeys: "PEXPIRE"}
	case task == Reporting:
		return map[int]string{reportKeys: "EVALSHA EVAL HGET HSET HDEL EXPIRE UNLINK"}
	case task == ReadingReports:
		return map[int]string{noKey: "SCAN", reportKeys: "HMGET HSCAN PTTL"}
	case task == Publishing && kind != item.Hashed:
		return map[int]string{noKey: "PING SCAN", itemKeys: reads + " " + writes + " PEXPIRE PERSIST UNLINK"}
	case task == Publishing:
		return map[int]string{
			noKey: "PING SCAN INFO WAIT MULTI EXEC", itemKeys: reads + " " + writes + " PEXPIRE PERSIST UNLINK WATCH",
			receiptKeys: "GET SET", leaseKeys: "EXISTS SET",
		}
	}
	return nil
}

// idleArguments follow the key of a command that is tried, and make it change nothing.
// Redis checks permissions before it finds that HSET lacks a value.
var idleArguments = map[string][]string{
	"SCAN": {"0", "COUNT", "1"}, "INFO": {"server"}, "WAIT": {"0", "1"}, "HSCAN": {"0"}, "GETRANGE": {"0", "0"},
	"HGET": {"f"}, "HMGET": {"f"}, "HSTRLEN": {"f"}, "HDEL": {"f"}, "HSET": {"f", "v", "f"},
	"SET": {"v", "XX"}, "EXPIRE": {"1"}, "PEXPIRE": {"1"},
}

var doNothing = readScript("return 0")

// Lacks returns, in order, the ACL rules that the user still needs for a task in a namespace, on any primary that
// answers. It tries each command on a key that does not exist, in a form that writes nothing. Refusals enter ACL LOG.
func (c *Client) Lacks(ctx context.Context, task Task, namespace string) ([]string, error) {
	shards, err := c.shardsToInspect(ctx)
	if len(shards) == 0 {
		return nil, err
	}
	var rules []string
	for _, s := range shards {
		key := c.Key(item.ID{Namespace: namespace, Name: "wakusync-check-" + rand.Text() + slotTag(s.slot)})
		c.eval(ctx, call{script: doNothing, keys: []string{key}}) // finds out whether there is an EVALSHA_RO
		for family, names := range needs(task, c.Kind(namespace)) {
			lacking, err := c.try(ctx, c.keyFamily(family, namespace, key), strings.Fields(names))
			if err != nil {
				return nil, err
			}
			rules = append(rules, lacking...)
		}
	}
	slices.Sort(rules)
	rules = slices.Compact(rules)
	return slices.DeleteFunc(slices.Clone(rules), func(rule string) bool {
		return strings.HasPrefix(rule, "%R") && slices.Contains(rules, rule[len("%R"):])
	}), nil
}

// family is a key to try commands on, and the ACL pattern that covers its like. A key in the same slot picks the node.
type family struct{ key, pattern, slotKey string }

func (c *Client) keyFamily(which int, namespace, key string) family {
	return map[int]family{
		noKey:       {slotKey: key},
		itemKeys:    {key, globEscaper.Replace(c.layout(namespace).KeyPrefix) + "*", key},
		receiptKeys: {receiptKey(key), "@@wakusync:receipt:*", key},
		leaseKeys:   {leaseKey(key), "@@wakusync:lease:*", key},
		reportKeys:  {companionKey("fleet", key), reportPrefix + "*", key},
	}[which]
}

// try runs the commands on a connection of their own, and returns the rules that would allow those refused.
func (c *Client) try(ctx context.Context, f family, names []string) (rules []string, err error) {
	s := c.openSession(ctx)
	defer s.close()
	s.open.Store(true)
	commands := c.commands(write{name: "PTTL", key: f.slotKey})
	for i, name := range names {
		if c.legacyEval.Load() {
			name = strings.TrimSuffix(name, "_RO")
		}
		command := c.commands(write{name, f.key, idleArguments[name]})[0]
		if strings.HasPrefix(name, "EVAL") {
			program := doNothing.source
			if strings.HasPrefix(name, "EVALSHA") {
				program = doNothing.sha
			}
			command = c.quick().B().Arbitrary(name, program, "1").Keys(f.key).Build()
		}
		names[i], commands = name, append(commands, command)
	}
	if !c.isCluster() {
		commands = commands[1:]
	}
	results := s.doMulti(ctx, commands...)
	var doubted, shown access
	for i, result := range results[len(results)-len(names):] {
		if err := result.NonRedisError(); err != nil {
			return nil, s.explain(err)
		}
		reply := fmt.Sprint(result.Error())
		switch denied := strings.Contains(reply, "NOPERM"); {
		case denied && strings.Contains(reply, "to run"), strings.Contains(reply, "unknown command"):
			rules = append(rules, "+"+strings.ToLower(names[i]))
			fallthrough // Redis has not looked at the key
		case denied:
			doubted = max(doubted, c.accessOf(names[i]))
		default:
			shown = max(shown, c.accessOf(names[i]))
		}
	}
	if f.key != "" && doubted > shown {
		rules = append(rules, map[access]string{reading: "%R~", writing: "~"}[doubted]+f.pattern)
	}
	return rules, nil
}

// access is what a command needs of its key. Writing includes reading.
type access int

const (
	reading access = iota + 1
	writing
)

func (c *Client) accessOf(name string) access {
	if c.legacyEval.Load() || slices.Contains(strings.Fields("EVALSHA EVAL HSET HDEL SET EXPIRE PEXPIRE PERSIST UNLINK"), name) {
		return writing // Redis 6 knows no other
	}
	return reading
}
