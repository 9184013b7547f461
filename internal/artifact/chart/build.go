package chart

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	"helm.sh/helm/v4/pkg/ignore"

	"github.com/weir-gitops/weir/internal/artifact/git"
)

// maxDepth ends a loop of symlinks, or of charts that depend on each other.
const maxDepth = 32

// builder makes one chart from a snapshot, as helm package would from a checkout.
type builder struct {
	snapshot git.Snapshot
	// fetch gets a dependency from a repository. If it is nil, the chart has only its vendored dependencies.
	fetch  func(context.Context, Ref) ([]file, error)
	inputs buildInputs
	size   int64
}

func newBuilder(snapshot git.Snapshot) *builder {
	return &builder{snapshot: snapshot, inputs: buildInputs{ids: map[string]string{}}}
}

// Vendored makes the chart in a directory of a snapshot, with only its vendored dependencies.
func (s *Store) Vendored(ctx context.Context, snapshot git.Snapshot, dir string) (Chart, error) {
	built, err := s.build(ctx, newBuilder(snapshot), dir)
	if err != nil {
		return Chart{}, fmt.Errorf("chart %s: %w", snapshot.Label(dir), err)
	}
	return built.Chart, nil
}

// build makes the chart in a directory, and puts it on disk.
func (s *Store) build(ctx context.Context, b *builder, dir string) (gitChart, error) {
	files, err := b.chartAt(ctx, dir, 0)
	if err != nil {
		return gitChart{}, err
	}
	saved, err := s.save(files)
	return gitChart{Chart: saved, inputs: b.inputs}, err
}

// resolve follows the symlinks in a path, and records the path as an input.
func (b *builder) resolve(name string) (string, git.Entry, error) {
	if git.Escapes(name) {
		return "", git.Entry{}, git.ErrOutside
	}
	target, entry, err := git.Resolve(b.snapshot, name)
	b.inputs.ids[name] = entry.ID
	return target, entry, err
}

func (b *builder) chartAt(ctx context.Context, dir string, depth int) ([]file, error) {
	dir, entry, err := b.resolve(dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && entry.Type != git.Dir {
		return nil, errors.New("the repo has no such directory")
	}
	if err != nil {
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

// walk reads the files in dir, whose path within the chart is within.
func (b *builder) walk(dir, within string, rules *ignore.Rules, depth int) ([]file, error) {
	if depth > maxDepth {
		return nil, errors.New("its symlinks or file:// dependencies loop")
	}
	entries, err := b.snapshot.List(dir)
	if err != nil {
		return nil, err
	}
	var files []file
	for _, entry := range entries {
		name, at := path.Join(within, entry.Name), path.Join(dir, entry.Name)
		var errLink error
		if entry.Type == git.Symlink {
			at, entry, errLink = b.resolve(at)
		}
		switch {
		case rules.Ignore(name, ignoreInfo{dir: entry.Type == git.Dir}): // Even a broken symlink may be ignored.
		case errLink != nil:
			return nil, fmt.Errorf("%s: %w", name, errLink)
		case entry.Type == git.Dir:
			more, err := b.walk(at, name, rules, depth+1)
			if err != nil {
				return nil, err
			}
			files = append(files, more...)
		default:
			data, err := b.readFile(at)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			files = append(files, file{name, data})
		}
	}
	return files, nil
}

func (b *builder) readFile(name string) ([]byte, error) {
	data, err := readContent(b.snapshot, name)
	b.size += int64(len(data))
	if b.size > archive.MaxDecompressedChartSize {
		return nil, errChartTooLarge
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

// ignoreInfo is an fs.FileInfo with only the method that Helm's ignore rules call.
type ignoreInfo struct {
	fs.FileInfo
	dir bool
}

func (i ignoreInfo) IsDir() bool { return i.dir }
