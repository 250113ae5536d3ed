package cache

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/rueidis"
)

// script is a Lua program. Every script is handed small values only, because
// Redis takes several times longer to pass a value through Lua than to send it.
type script struct {
	source string
	sha    string
	writes bool
}

func readScript(source string) *script { return &script{source: source, sha: digest([]byte(source))} }

func writeScript(source string) *script {
	s := readScript(source)
	s.writes = true
	return s
}

// call is one run of a script.
type call struct {
	script *script
	keys   []string
	args   []string
}

func (c *Client) command(run call, bySource bool) rueidis.Completed {
	name, program := "EVALSHA", run.script.sha
	if bySource {
		name, program = "EVAL", run.script.source
	}
	if !run.script.writes && !c.legacyEval.Load() {
		name += "_RO"
	}
	return c.quick().B().Arbitrary(name, program, strconv.Itoa(len(run.keys))).Keys(run.keys...).Args(run.args...).Build()
}

// eval runs the calls in one pipeline on the shared connection.
func (c *Client) eval(ctx context.Context, calls ...call) []rueidis.RedisResult {
	return c.evalOn(ctx, c.doMulti, calls)
}

// pipeline is the DoMulti of a connection.
type pipeline func(context.Context, ...rueidis.Completed) []rueidis.RedisResult

// evalOn names scripts by their digest, and sends the source only to a server that asks for it.
// rueidis's own helper is not used because it loads the script on every node at every call.
func (c *Client) evalOn(ctx context.Context, send pipeline, calls []call) []rueidis.RedisResult {
	results := make([]rueidis.RedisResult, len(calls))
	pending := make([]int, len(calls))
	for i := range pending {
		pending[i] = i
	}
	for attempt := 0; attempt < 3 && len(pending) > 0; attempt++ {
		commands := make([]rueidis.Completed, len(pending))
		for n, i := range pending {
			// The first source loads the script for the calls behind it, if they go to the same node.
			commands[n] = c.command(calls[i], attempt == 2 || attempt == 1 && n == 0)
		}
		for n, result := range send(ctx, commands...) {
			results[pending[n]] = result
		}
		pending = slices.DeleteFunc(pending, func(i int) bool { return !c.needsResend(results[i].Error()) })
	}
	return results
}

func (c *Client) needsResend(err error) bool {
	if reply, ok := rueidis.IsRedisErr(err); ok && strings.Contains(reply.Error(), "unknown command") {
		c.legacyEval.Store(true)
		return true
	}
	return hasCode(err, "NOSCRIPT")
}
