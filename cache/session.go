package cache

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
)

const (
	// ackTimeout is how long a writer waits for Redis's own replicas.
	ackTimeout = 2 * time.Second
	// bulkySend is the size above which a connection is not used again, since Redis keeps a buffer that large for it.
	bulkySend = 8 << 20
)

// session is a connection of one writer's own, to the primary of one key.
//
// rueidis may still read a command's bytes after a cancelled call has returned, and
// ours may be a mapping. So calls are never cancelled: the connection is closed under them.
type session struct {
	client  *Client
	conn    rueidis.DedicatedClient
	release func()
	unwatch func() bool
	ctx     context.Context
	open    atomic.Bool // a WATCH or MULTI may be open
	bulky   atomic.Bool
}

func (c *Client) openSession(ctx context.Context) *session {
	s := &session{client: c, ctx: ctx}
	s.conn, s.release = c.quick().Dedicate()
	s.unwatch = context.AfterFunc(ctx, s.conn.Close)
	return s
}

// close ends the session. Redis discards what an unfinished transaction had queued.
func (s *session) close() {
	// A cancellation that has yet to close the connection must not find it back in the pool.
	if !s.unwatch() || s.open.Load() || s.bulky.Load() {
		s.conn.Close()
	}
	s.release()
}

func (s *session) doMulti(_ context.Context, commands ...rueidis.Completed) []rueidis.RedisResult {
	return s.conn.DoMulti(context.WithoutCancel(s.ctx), commands...)
}

func (s *session) explain(err error) error {
	if err != nil && s.ctx.Err() != nil {
		return s.ctx.Err()
	}
	return s.client.explain(err)
}

// send runs writes in one pipeline, and returns the reply to the last.
func (s *session) send(writes ...write) (rueidis.RedisMessage, error) {
	if size, _ := measure(writes); size > bulkySend {
		s.bulky.Store(true)
	}
	results := s.doMulti(s.ctx, s.client.commands(writes...)...)
	if err := firstError(results); err != nil {
		return rueidis.RedisMessage{}, s.explain(err)
	}
	last, _ := results[len(results)-1].ToMessage()
	return last, nil
}

// exec ends the transaction that writes, or earlier ones, opened.
func (s *session) exec(writes ...write) error {
	s.open.Store(true)
	reply, err := s.send(append(writes, write{name: "EXEC"})...)
	if err != nil {
		return err
	}
	if s.open.Store(false); reply.IsNil() {
		return ErrConflict
	}
	replies, _ := reply.ToArray()
	for _, reply := range replies {
		if err := reply.Error(); err != nil && !rueidis.IsRedisNil(err) {
			return s.explain(err)
		}
	}
	return nil
}

// Acks says how many of Redis's own replicas confirmed a write.
type Acks struct {
	Replicas     int `json:"replicas"`
	Acknowledged int `json:"acknowledged"`
}

// wait waits briefly until the replicas have what this session wrote.
func (s *session) wait(replicas int) Acks {
	if replicas == 0 {
		return Acks{}
	}
	timeout := min(ackTimeout, s.client.options.Timeout/2).Milliseconds() + 1
	reply, err := s.send(write{name: "WAIT", args: []string{strconv.Itoa(replicas), strconv.FormatInt(timeout, 10)}})
	if err != nil {
		return Acks{Replicas: replicas}
	}
	acknowledged, _ := reply.AsInt64()
	return Acks{Replicas: replicas, Acknowledged: int(acknowledged)}
}

type replicaCount struct {
	shard shard
	count int
	at    time.Time
}

// replicasOf returns the number of replicas of a key's primary; none if the server does not tell.
// The answer is reused for a second, which spares a run of small publishes an INFO each.
func (c *Client) replicasOf(ctx context.Context, key string) (int, error) {
	s := c.shardOf(key)
	if known := c.replicas.Load(); known != nil && known.shard == s && time.Since(known.at) < time.Second {
		return known.count, nil
	}
	fields, err := c.info(ctx, s, "replication")
	if errors.Is(err, ErrUnavailable) {
		return 0, err
	}
	count := int(fields.number("connected_slaves"))
	c.replicas.Store(&replicaCount{s, count, time.Now()})
	return count, nil
}
