package bundle

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/wakusync/wakusync/internal/human"
	"github.com/wakusync/wakusync/item"
)

const (
	// maxHoles is how much larger than their tar sparse files may make the contents.
	maxHoles = 256 << 20
	maxPath  = 1023
	maxPart  = 255
)

// member is an entry of a tar that is safe to create after those before it.
type member struct {
	name       string // clean and local; each directory above it was a member earlier
	kind       byte   // tar.TypeReg, TypeDir, TypeSymlink or TypeLink
	target     string // of either kind of link
	executable bool
	size       int64
	content    io.Reader // valid during the visit
}

// Check reports why body cannot be unpacked, or nil.
func Check(body []byte) error {
	return visit(body, func(member) error { return nil })
}

// visit calls f for each member of a tar, and for the directories that it only implies.
func visit(body []byte, f func(member) error) error {
	if err := checkFrame(body); err != nil {
		return err
	}
	c := contents{kinds: map[string]byte{".": tar.TypeDir}, room: int64(len(body)) + maxHoles, visit: f}
	in := tar.NewReader(bytes.NewReader(body))
	for {
		header, err := in.Next()
		switch {
		case errors.Is(err, io.EOF) && len(c.kinds) == 1:
			return errors.New("the tar is empty")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			return fmt.Errorf("the body is not a sound tar: %w", err)
		case header.Typeflag == tar.TypeXGlobalHeader:
			continue
		}
		if err := c.admit(header, in); err != nil {
			return fmt.Errorf("tar entry %s: %w", item.Printable(fmt.Sprintf("%.200s", header.Name)), err)
		}
	}
}

var compressedMagic = [][]byte{{0x1f, 0x8b}, {0x28, 0xb5, 0x2f, 0xfd}, []byte("\xfd7zXZ"), []byte("BZh"), []byte("PK\x03\x04")}

// checkFrame insists on the end marker, without which a tar that was cut between two entries looks whole.
func checkFrame(body []byte) error {
	switch {
	case bytes.HasSuffix(body, make([]byte, 1024)):
		return nil
	case slices.ContainsFunc(compressedMagic, func(magic []byte) bool { return bytes.HasPrefix(body, magic) }):
		return errors.New("the body is compressed; unpack needs a plain tar, which publishing the directory makes")
	}
	return errors.New("the body is not a tar, or is cut short")
}

type contents struct {
	kinds map[string]byte
	room  int64
	visit func(member) error
}

func (c *contents) admit(header *tar.Header, content io.Reader) error {
	name, err := localName(header.Name)
	if err != nil {
		return err
	}
	m := member{name: name, kind: header.Typeflag, target: header.Linkname, executable: header.Mode&0o100 != 0}
	switch m.kind {
	case tar.TypeDir:
		return c.directory(name)
	case tar.TypeReg, tar.TypeGNUSparse:
		m.kind, m.size, m.content = tar.TypeReg, header.Size, content
		if c.room -= m.size; m.size < 0 || c.room < 0 {
			return fmt.Errorf("sparse files may add at most %s to a bundle", human.Size(maxHoles))
		}
	case tar.TypeSymlink:
		if !staysInside(name, m.target) {
			return errors.New("it is a symlink that could lead out of the directory")
		}
	case tar.TypeLink:
		if m.target, _ = localName(m.target); c.kinds[m.target] != tar.TypeReg {
			return errors.New("it is a hard link to something other than an earlier file")
		}
	default:
		return errors.New("it is a device, a pipe or another special file")
	}
	return c.add(m)
}

func (c *contents) directory(name string) error {
	switch kind, seen := c.kinds[name]; {
	case !seen:
		return c.add(member{name: name, kind: tar.TypeDir})
	case kind != tar.TypeDir:
		return fmt.Errorf("%s is not a directory", item.Printable(name))
	}
	return nil
}

func (c *contents) add(m member) error {
	if _, seen := c.kinds[m.name]; seen {
		return errors.New("it appears twice")
	}
	if err := c.directory(path.Dir(m.name)); err != nil {
		return err
	}
	if len(c.kinds) > MaxEntries {
		return errTooMany
	}
	c.kinds[m.name] = m.kind
	return c.visit(m)
}

func localName(name string) (string, error) {
	parts := strings.Split(name, "/")
	switch {
	case path.IsAbs(name) || slices.Contains(parts, ".."):
		return "", errors.New("it would leave the directory")
	case len(name) > maxPath || slices.ContainsFunc(parts, func(part string) bool { return len(part) > maxPart }):
		return "", errors.New("its name is too long")
	}
	return path.Clean(name), nil
}

// staysInside accepts .. only at the start of a target, where it climbs real
// directories. After a name it could climb from wherever another symlink leads.
func staysInside(link, target string) bool {
	if target == "" || len(target) > maxPath || path.IsAbs(target) {
		return false
	}
	depth, descended := strings.Count(link, "/"), false
	for part := range strings.SplitSeq(target, "/") {
		switch part {
		case "", ".":
		case "..":
			if depth--; depth < 0 || descended {
				return false
			}
		default:
			descended = true
		}
	}
	return true
}

// mode returns the permissions of a member in a directory whose plain files have plain.
func (m member) mode(plain fs.FileMode) fs.FileMode {
	if m.executable {
		return searchable(plain)
	}
	return plain
}

// searchable lets whoever may read also execute.
func searchable(mode fs.FileMode) fs.FileMode { return mode | mode&0o444>>2 }
