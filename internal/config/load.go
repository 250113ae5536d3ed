package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/wakusync/wakusync/internal/secret"
	"github.com/wakusync/wakusync/item"
)

// Load reads and checks a config file. If there is none, the error is fs.ErrNotExist.
func Load(path string) (*Config, error) {
	f, err := parse(path)
	if err != nil {
		return nil, err
	}
	c := Default()
	if err := f.decode(c); err != nil {
		return nil, err
	}
	// Without a url in the file, the rest of the redis block may suit one that a flag will give.
	_, finalURL := f.lines[place{block: "redis", key: "url"}]
	if m := c.check(finalURL); m != nil {
		return nil, f.locate(m)
	}
	return c, nil
}

// LoadSocket reads only the socket's path from a config file. A reader's shell
// lacks the environment variables that the daemon's other settings may need.
func LoadSocket(path string) (string, error) {
	f, err := parse(path)
	if err != nil {
		return "", err
	}
	c := Default()
	maps.DeleteFunc(f.body.Attributes, func(key string, _ *hclsyntax.Attribute) bool { return key != "socket" })
	if err := f.attributes(f.body, "", topLevel, c.settings(f.dir)); err != nil {
		return "", err
	}
	if m := c.check(false); m != nil {
		return "", f.locate(m)
	}
	return c.Socket, nil
}

// file is a parsed config file.
type file struct {
	path  string
	dir   directory
	body  *hclsyntax.Body
	lines map[place]int // where each setting and block was found
}

func parse(path string) (*file, error) {
	source, err := secret.ReadText(path)
	if err != nil {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	f := &file{path: path, dir: directory(filepath.Dir(abs)), lines: map[place]int{}}
	var diag *hcl.Diagnostic
	if f.body, diag = parseSyntax([]byte(source)); diag != nil {
		return nil, f.errorf(diag.Subject.Start.Line, "%s. %s", diag.Summary, explain(diag, source))
	}
	return f, nil
}

func (f *file) decode(c *Config) error {
	if err := f.attributes(f.body, "", topLevel, c.settings(f.dir)); err != nil {
		return err
	}
	for _, block := range f.body.Blocks {
		var err error
		switch block.Type {
		case "redis":
			err = f.redis(block, &c.Redis)
		case "namespace":
			c.Namespaces = append(c.Namespaces, c.defaults)
			err = f.namespace(block, &c.Namespaces[len(c.Namespaces)-1])
		default:
			err = f.strayBlock(block)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *file) redis(block *hclsyntax.Block, r *Redis) error {
	if err := f.block(block, "redis", redisBlock, r.settings(f.dir)); err != nil {
		return err
	}
	for _, inner := range block.Body.Blocks {
		if inner.Type != "tls" {
			return f.strayBlock(inner)
		}
		r.TLS = new(TLS)
		if err := f.block(inner, "tls", tlsBlock, r.TLS.settings(f.dir)); err != nil {
			return err
		}
	}
	return nil
}

func (f *file) namespace(block *hclsyntax.Block, ns *Namespace) error {
	if len(block.Labels) != 1 {
		return f.errorf(block.TypeRange.Start.Line, `a namespace block takes one name, as in namespace "geo" { … }`)
	}
	ns.Name = block.Labels[0]
	if err := f.block(block, ns.label(), namespaceBlock, ns.settings(f.dir)); err != nil {
		return err
	}
	written := func(key string) bool { return block.Body.Attributes[key] != nil }
	if !written("key_prefix") {
		ns.KeyPrefix = ns.Kind.KeyPrefix(ns.Name)
	}
	if m := ns.checkWritten(written); m != nil {
		return f.locate(m)
	}
	return nil
}

// block decodes the settings of a block, which may appear only once under its label.
func (f *file) block(block *hclsyntax.Block, label, kind string, s settings) error {
	line := block.TypeRange.Start.Line
	first, repeated := f.lines[place{block: label}]
	switch {
	case repeated:
		return f.errorf(line, "%s is already defined on line %d", label, first)
	case kind != namespaceBlock && len(block.Labels) > 0:
		return f.errorf(line, "a %s block takes no name", block.Type)
	case kind != redisBlock && len(block.Body.Blocks) > 0:
		return f.strayBlock(block.Body.Blocks[0])
	}
	f.lines[place{block: label}] = line
	return f.attributes(block.Body, label, kind, s)
}

func (f *file) attributes(body *hclsyntax.Body, label, kind string, s settings) error {
	inOrder := func(a, b *hclsyntax.Attribute) int { return a.SrcRange.Start.Byte - b.SrcRange.Start.Byte }
	for _, attr := range slices.SortedFunc(maps.Values(body.Attributes), inOrder) {
		at, line := place{label, attr.Name}, attr.SrcRange.Start.Line
		decode, known := s[attr.Name]
		if !known {
			return f.errorf(line, "unknown setting %.64q %s%s", attr.Name, kind, advice(attr.Name, s))
		}
		f.lines[at] = line
		value, err := evaluate(attr.Expr)
		if err == nil {
			err = decode(value)
		}
		if err != nil {
			return f.locate(&mistake{at, err.Error()})
		}
	}
	return nil
}

func (f *file) strayBlock(block *hclsyntax.Block) error {
	return f.errorf(block.TypeRange.Start.Line,
		"unexpected block %.64q; redis and namespace stand at the top level, and tls inside redis", block.Type)
}

// locate gives a mistake the line of its setting, or else of its block.
func (f *file) locate(m *mistake) error {
	line, ok := f.lines[m.place]
	if !ok {
		line = f.lines[place{block: m.block}]
	}
	return f.errorf(line, "%s", m)
}

func (f *file) errorf(line int, format string, args ...any) error {
	return errors.New(fmt.Sprintf("%s:%d: ", f.name(), line) + fmt.Sprintf(format, args...))
}

func (f *file) name() string { return item.Printable(f.path) }
