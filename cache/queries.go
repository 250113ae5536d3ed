package cache

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/rueidis"

	"github.com/wakusync/wakusync/item"
	"github.com/wakusync/wakusync/store"
)

// MaxValue is the largest value that Redis takes by default.
const MaxValue = 512 << 20

// Value is a body and its hash, which has been checked.
type Value struct {
	Body []byte
	Hash item.Hash
}

// Get returns an item, or ErrNotFound.
func (c *Client) Get(ctx context.Context, id item.ID) (Value, error) {
	value, _, err := c.GetIfChanged(ctx, id, Value{})
	return value, err
}

// Hash returns the hash of an item, or ErrNotFound. A string item has none stored, and is downloaded for it.
func (c *Client) Hash(ctx context.Context, id item.ID) (item.Hash, error) {
	if c.isString(id) {
		value, err := c.Get(ctx, id)
		return value.Hash, err
	}
	head, err := c.Head(ctx, id)
	return head.Version.Hash, err
}

// GetIfChanged returns held if that is still the current version, and otherwise the current one, for
// which it downloads only patches where it can. A caller that kept only the hash leaves held.Body nil.
// It returns ErrNotFound if the item is missing.
func (c *Client) GetIfChanged(ctx context.Context, id item.ID, held Value) (current Value, changed bool, err error) {
	options := FetchOptions{Memory: &store.Memory{Heap: true}}
	for overtaken := 0; ; overtaken++ {
		question := Question{ID: id, Stamp: Stamp{hash: held.Hash, anyOrder: true}, Held: held.Body, Thorough: true}
		answer := c.Poll(ctx, question)[0]
		switch {
		case answer.Err != nil:
			return Value{}, false, answer.Err
		case answer.Outcome == Missing:
			return Value{}, false, fmt.Errorf("%w: %s", ErrNotFound, id)
		case answer.Outcome == Unchanged:
			return held, false, nil
		}
		if held.Body != nil {
			options.Held = store.Borrow(held.Body)
		}
		options.PreferPlain = overtaken >= 2
		fetched, err := c.Fetch(ctx, id, answer.Head, options)
		if errors.Is(err, ErrOvertaken) && overtaken < 8 {
			continue
		}
		if err != nil {
			return Value{}, false, err
		}
		return Value{fetched.Body.Bytes(), fetched.Body.Hash()}, fetched.Body.Hash() != held.Hash, nil
	}
}

// Put replaces an item as the namespace's other writers do: as a plain value, which replicas fetch whole
// and drop when its key goes. A ttl of zero means for ever. Package publisher writes items with patches.
func (c *Client) Put(ctx context.Context, id item.ID, body []byte, ttl time.Duration) (item.Hash, error) {
	if err := checkValue(id, body); err != nil {
		return item.Hash{}, err
	}
	s := c.openSession(ctx)
	defer s.close()
	key, hash := c.Key(id), item.Sum(body)
	if c.isString(id) {
		_, err := s.send(setString(key, rueidis.BinaryString(body), ttl))
		return hash, err
	}
	return hash, s.exec(write{name: "MULTI"}, write{name: "UNLINK", key: key},
		write{"HSET", key, []string{fieldBody, rueidis.BinaryString(body), fieldHash, string(hash[:])}}, setExpiry(key, ttl))
}

// Remove deletes an item and reports whether it existed. Replicas drop it, whatever their on_missing,
// unless they require signatures: package publisher signs removals.
func (c *Client) Remove(ctx context.Context, id item.ID) (existed bool, err error) {
	key := c.Key(id)
	if c.isString(id) {
		count, err := c.quick().Do(ctx, c.quick().B().Unlink().Key(key).Build()).AsInt64()
		return count > 0, c.explain(err)
	}
	for {
		state, err := c.State(ctx, id)
		if err != nil {
			return false, err
		}
		txn := c.Begin(ctx, state)
		_, err = txn.Commit(Change{Removal: &item.Version{Order: NextOrder(state.Head.Version.Order, state.Receipt.Order)}})
		txn.Close()
		if !errors.Is(err, ErrConflict) {
			return state.Exists || state.Damage != nil, err
		}
	}
}

// NextOrder returns the order of a write that follows those given.
func NextOrder(previous ...uint64) uint64 {
	const sane = 1 << 53 // the year 2255; anything later is garbage
	next := uint64(time.Now().UnixMicro())
	for _, order := range previous {
		if order < sane {
			next = max(next, order+1)
		}
	}
	return next
}

// PutStringIfAbsent writes a string item unless it exists, and reports whether it did.
func (c *Client) PutStringIfAbsent(ctx context.Context, id item.ID, body []byte, ttl time.Duration) (bool, error) {
	if err := checkValue(id, body); err != nil {
		return false, err
	}
	s := c.openSession(ctx)
	defer s.close()
	set := setString(c.Key(id), rueidis.BinaryString(body), ttl)
	set.args = append(set.args, "NX")
	reply, err := s.send(set)
	return err == nil && !reply.IsNil(), err
}

func checkValue(id item.ID, body []byte) error {
	if len(body) > MaxValue {
		return fmt.Errorf("%s has %d bytes, and a plain value in Redis at most %d", id, len(body), MaxValue)
	}
	return id.Check()
}
