package publisher_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/alicebob/miniredis/v2"

	"github.com/wakusync/wakusync/cache"
	"github.com/wakusync/wakusync/item"
	"github.com/wakusync/wakusync/publisher"
	"github.com/wakusync/wakusync/store"
)

func Example() {
	server, _ := miniredis.Run() // stands in for Redis
	defer server.Close()
	ctx := context.Background()
	redis, err := cache.Dial(ctx, cache.Options{URL: "redis://" + server.Addr() + "?cluster=no"})
	if err != nil {
		panic(err)
	}
	defer redis.Close()

	p, id := publisher.New(redis, publisher.DefaultRules()), item.ID{Namespace: "rules", Name: "main"}
	first, _ := p.Publish(ctx, id, store.Borrow([]byte("allow all")), publisher.Request{})

	// Of two writers who start from the same version, one wins.
	for _, body := range []string{"deny all", "allow some"} {
		_, err := p.Publish(ctx, id, store.Borrow([]byte(body)), publisher.Request{IfMatch: first.Hash})
		fmt.Println(body, "lost:", errors.Is(err, publisher.ErrCondition))
	}

	_, _ = p.Rollback(ctx, id, "", publisher.Request{})
	current, _ := redis.Get(ctx, id)
	history, _ := p.History(ctx, id)
	fmt.Printf("%s, after %d versions\n", current.Body, len(history))
	// Output:
	// deny all lost: false
	// allow some lost: true
	// allow all, after 3 versions
}
