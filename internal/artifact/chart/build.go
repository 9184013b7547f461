package chart

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"time"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	"helm.sh/helm/v4/pkg/ignore"

	"github.com/weir-gitops/weir/internal/artifact/git"
)

// maxDepth ends a loop of symlinks, or of charts that depend on each other.
const maxDepth = 32

// builder makes one chart from a snapshot, as helm package would from a checkout.
type builder struct {
	built
	snapshot git.Snapshot
	// fetch gets a dependency from a repository. If it is nil, the chart has only those that it has in it.
	fetch func(context.Context, Ref) ([]file, error)
	size  int64
}

func (s *Store) build(
	ctx context.Context, snapshot git.Snapshot, dir string, offline bool, since time.Time,
) (built, error) {
	b := &builder{built: built{read: map[string]string{}}, snapshot: snapshot}
	if !offline {
		b.fetch = func(ctx context.Context, ref Ref) ([]file, error) {
			found, err := s.fromRepository(ctx, ref, since)
			if err != nil {
				return nil, err
			}
			return found.files()
		}
	}
	files, err := b.chartAt(ctx, dir, 0)
	if err == nil {
		b.Chart, err = s.keep(files)
	}
	return b.built, err
}

func (b *builder) resolve(name string) (string, git.Entry, error) {
	if git.Escapes(name) {
		return "", git.Entry{}, git.ErrOutside
	}
	target, entry, err := git.Resolve(b.snapshot, name)
	b.read[name] = entry.ID
	return target, entry, err
}

func (b *builder) chartAt(ctx context.Context, dir string, depth int) ([]file, error) {
	dir, entry, err := b.resolve(dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && entry.Type != git.Dir {
		return nil, errors.New("the repo has no such directory")
	} else if err != nil {
		return nil, err
	}
	text, err := read(b.snapshot, path.Join(dir, ignore.HelmIgnore))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", ignore.HelmIgnore, err)
	}
	rules, err := ignore.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ignore.HelmIgnore, err)
	}
	rules.AddDefaults()
	files, err := b.walk(dir, "", rules, depth)
	if err != nil || b.fetch == nil {
		return files, err
	}
	return b.withDependencies(ctx, dir, files, depth)
}

// walk reads the directory that has a name within the chart.
func (b *builder) walk(dir, within string, rules *ignore.Rules, depth int) (files []file, err error) {
	if depth > maxDepth {
		return nil, errors.New("its symlinks or file:// dependencies loop")
	}
	entries, err := b.snapshot.List(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		name, at := path.Join(within, entry.Name), path.Join(dir, entry.Name)
		if entry.Type == git.Symlink {
			at, entry, err = b.resolve(at)
		}
		if rules.Ignore(name, kind{dir: entry.Type == git.Dir}) {
			err = nil
			continue
		}
		if err == nil && entry.Type == git.Dir {
			more, err := b.walk(at, name, rules, depth+1)
			if err != nil {
				return nil, err
			}
			files = append(files, more...)
			continue
		}
		var data []byte
		if err == nil {
			data, err = b.readFile(at)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		files = append(files, file{name, data})
	}
	return files, nil
}

func (b *builder) readFile(name string) ([]byte, error) {
	data, err := readContent(b.snapshot, name)
	b.size += int64(len(data))
	if b.size > archive.MaxDecompressedChartSize {
		return nil, fmt.Errorf("with it the chart is over Helm's limit of %d MiB", archive.MaxDecompressedChartSize>>20)
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

// kind is all that Helm's ignore rules ask of a file.
type kind struct {
	fs.FileInfo
	dir bool
}

func (k kind) IsDir() bool { return k.dir }
