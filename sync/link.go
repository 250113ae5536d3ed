package sync

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// promptFailure is the time within which a connection that broke unnoticed fails.
const promptFailure = time.Second

// link is what is known of the connection to Redis.
type link struct {
	connected   bool
	down        error // why no server answers; nil while connecting
	obstacle    error // the last failure that held up the first pass, although a server answers
	pushes      bool
	interrupted bool // pushes may have been missed
	scanned     bool
	synced      bool
	restored    bool // bodies were loaded from disk
}

// trouble returns why Redis cannot be asked, or why the first pass over it has not ended, or nil.
func (l *link) trouble() error {
	if l.down != nil || l.synced {
		return l.down
	}
	return l.obstacle
}

// noteSynced records the end of the first pass.
func (r *Replica) noteSynced() {
	r.link.synced = r.link.synced || r.link.scanned && r.census.unchecked == 0
}

// persist repeats an attempt to reach Redis until it succeeds, and reports false if ctx ends first.
func (s *session) persist(ctx context.Context, attempt func() error) bool {
	longest := min(s.options.PollInterval, 5*time.Second) / 2
	pauses := backoff.NewExponentialBackOff(backoff.WithInitialInterval(min(50*time.Millisecond, longest)),
		backoff.WithMaxInterval(longest), backoff.WithMaxElapsedTime(0))
	defer s.pulse.excuse()()
	err := backoff.RetryNotify(attempt, backoff.WithContext(pauses, ctx), func(err error, _ time.Duration) { s.lose(err) })
	return err == nil
}

// reach waits until Redis answers, and starts a full pass and a scan, since anything may have happened meanwhile.
func (s *session) reach(ctx context.Context) bool {
	reached := s.persist(ctx, func() error {
		s.mu.Lock()
		s.link.interrupted = false
		s.unlock()
		return s.ping(ctx)
	})
	if !reached || ctx.Err() != nil {
		return false
	}
	pushes := s.redis.HasPushes()
	s.mu.Lock()
	news := !s.link.connected
	s.link.connected, s.link.down, s.link.obstacle, s.link.pushes = true, nil, nil, pushes
	s.unlock()
	if news {
		s.log.Info("connected to Redis", "address", s.redis.Address())
	}
	if !pushes && !s.unpushed {
		s.log.Warn("Redis sends no pushes (no RESP3 client tracking), so changes are seen only by polling",
			"poll_interval", s.options.PollInterval)
	}
	s.unpushed = !pushes
	s.queueAll()
	s.rescan.raise()
	s.reached.raise()
	return true
}

// ping returns nil if Redis answers. Part of a cluster will do; the items on the rest turn stale one by one.
func (s *session) ping(ctx context.Context) error {
	defer s.pulse.excuse()()
	began := time.Now()
	count, err := s.redis.Ping(ctx)
	if count == 0 && time.Since(began) < promptFailure {
		count, err = s.redis.Ping(ctx) // on a new connection
	}
	if count > 0 {
		return nil
	}
	return err
}

// isDown pings Redis, and marks it down if it does not answer.
func (s *session) isDown(ctx context.Context) bool {
	err := s.ping(ctx)
	if err != nil && ctx.Err() == nil {
		s.lose(err)
	}
	return err != nil
}

func (s *session) lose(err error) {
	if s.markDown(err) {
		s.log.Warn("Redis is unavailable; serving what is held", "error", err)
	}
}

// markDown makes every item stale, fails the readers who wait, and reports whether that is news.
func (r *Replica) markDown(err error) (news bool) {
	r.mu.Lock()
	defer r.unlock()
	news = r.link.down == nil
	r.link.connected, r.link.down = false, err
	if !news {
		return false
	}
	r.absences.Purge()
	for e := range r.sweep {
		r.update(e, func() { e.stale = true })
		e.adoptWaiters()
		e.wakeWaiters(err)
		if e.guessed && !e.busy {
			r.forget(e)
		}
	}
	return true
}
