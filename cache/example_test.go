package cache_test

import (
	"context"
	"fmt"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/wakusync/wakusync/cache"
	"github.com/wakusync/wakusync/item"
)

func Example() {
	server, _ := miniredis.Run() // stands in for Redis
	defer server.Close()
	ctx, id := context.Background(), item.ID{Namespace: "rules", Name: "main"}
	redis, err := cache.Dial(ctx, cache.Options{URL: "redis://" + server.Addr() + "?cluster=no"})
	if err != nil {
		panic(err)
	}
	defer redis.Close()

	_, _ = redis.Put(ctx, id, []byte("allow all"), time.Hour)
	held, _ := redis.Get(ctx, id)
	_, changed, _ := redis.GetIfChanged(ctx, id, held)
	fmt.Println(string(held.Body), changed)

	_, _ = redis.Remove(ctx, id)
	_, err = redis.Hash(ctx, id)
	fmt.Println(err)
	// Output:
	// allow all false
	// no such item: rules/main
}

// A layout reads the entries that another library wrote, here Spring's cache.
func ExampleLayout() {
	server, _ := miniredis.Run() // stands in for Redis
	defer server.Close()
	_ = server.Set("products::7", "a teapot")

	ctx := context.Background()
	redis, err := cache.Dial(ctx, cache.Options{
		URL:     "redis://" + server.Addr() + "?cluster=no",
		Layouts: map[string]cache.Layout{"products": {Kind: item.Spring}},
	})
	if err != nil {
		panic(err)
	}
	defer redis.Close()

	listings, _ := redis.List(ctx, "products")
	for _, listing := range listings {
		value, _ := redis.Get(ctx, listing.ID)
		fmt.Println(listing.ID, "is", string(value.Body))
	}
	// Output: products/7 is a teapot
}
