package chart

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/artifact/git"
)

// Draft is a chart in memory, which may be changed before it is packaged.
type Draft struct {
	Name, Version string
	files         []file
	// readValues reads a file that a HelmChart names.
	readValues func(name string) ([]byte, error)
}

// Unpack makes a draft of a chart archive. Its values files are looked for in the archive.
func Unpack(archive []byte) (*Draft, error) {
	files, err := untar(archive)
	if err != nil {
		return nil, fmt.Errorf("it is not a chart archive: %w", err)
	}
	return newDraft(files, func(name string) ([]byte, error) { return fileNamed(files, name) })
}

func fileNamed(files []file, name string) ([]byte, error) {
	i := slices.IndexFunc(files, func(f file) bool { return f.Name == path.Clean(name) })
	if i < 0 {
		return nil, fs.ErrNotExist
	}
	return files[i].Data, nil
}

// Build makes a draft of a directory or an archive in a snapshot. Its values files may be anywhere in the snapshot.
// It calls fetch for the archive of each dependency that the chart lacks.
func Build(
	ctx context.Context, snapshot git.Snapshot, name string, fetch func(context.Context, Ref) ([]byte, error),
) (*Draft, error) {
	return buildDraft(ctx, snapshot, name, func(ctx context.Context, ref Ref) ([]file, error) {
		archive, err := fetch(ctx, ref)
		if err != nil {
			return nil, err
		}
		return untar(archive)
	})
}

func buildDraft(
	ctx context.Context, snapshot git.Snapshot, name string, fetch func(context.Context, Ref) ([]file, error),
) (*Draft, error) {
	var files []file
	archive, err := read(snapshot, Within(name))
	if err == nil {
		files, err = untar(archive)
	} else if errors.Is(err, fs.ErrNotExist) { // It is not a file, so it may be a directory.
		b := newBuilder(snapshot)
		b.fetch = fetch
		files, err = b.chartAt(ctx, Within(name), 0)
	}
	if err != nil {
		return nil, err
	}
	return newDraft(files, func(name string) ([]byte, error) { return read(snapshot, Within(name)) })
}

// Within cleans a path so that it is relative to the root of a snapshot, and cannot leave it.
func Within(name string) string { return cmp.Or(path.Clean("/" + name)[1:], ".") }

func newDraft(files []file, readValues func(string) ([]byte, error)) (*Draft, error) {
	c, err := describe(files)
	return &Draft{Name: c.Name, Version: c.Version, files: files, readValues: readValues}, err
}

// Edits are the changes that Flux's HelmChart makes to a chart.
type Edits struct {
	// ValuesFiles are merged, and take the place of the chart's defaults.
	ValuesFiles   []string
	IgnoreMissing bool
	// Metadata is the build metadata of the version: the part after the plus.
	Metadata string
}

// Adapt makes the edits, and returns the names of the values files that exist.
func (d *Draft) Adapt(e Edits) (found []string, err error) {
	merged := map[string]any{}
	for _, name := range e.ValuesFiles {
		values, err := d.valuesIn(name)
		missing := errors.Is(err, fs.ErrNotExist)
		switch {
		case missing && e.IgnoreMissing:
			continue
		case missing:
			return nil, fmt.Errorf("no values file found at path '%s'", name)
		case err != nil:
			return nil, err
		}
		merged = loader.MergeMaps(merged, values)
		found = append(found, name)
	}
	if len(merged) > 0 {
		err = d.replace(chartutil.ValuesfileName, merged)
	}
	if err != nil || e.Metadata == "" {
		return found, err
	}
	return found, d.setMetadata(e.Metadata)
}

func (d *Draft) valuesIn(name string) (map[string]any, error) {
	text, err := d.readValues(name)
	if err == nil {
		err = new(limits).checkYAML(name, file{chartutil.ValuesfileName, text})
	}
	if err != nil {
		return nil, err
	}
	values, err := common.ReadValues(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return values, nil
}

func (d *Draft) setMetadata(metadata string) error {
	version, err := semver.NewVersion(d.Version)
	if err == nil {
		*version, err = version.SetMetadata(metadata)
	}
	if err != nil {
		return fmt.Errorf("cannot add %s to version %s: %w", metadata, d.Version, err)
	}
	loaded, err := loadTrusted(d.files)
	if err != nil {
		return err
	}
	d.Version, loaded.Metadata.Version = version.String(), version.String()
	return d.replace(chartutil.ChartfileName, loaded.Metadata)
}

// replace sets a file to content, written as YAML.
func (d *Draft) replace(name string, content any) error {
	text, err := yaml.Marshal(content)
	if err != nil {
		return err
	}
	d.files = slices.DeleteFunc(slices.Clone(d.files), func(f file) bool { return f.Name == name })
	d.files = append(d.files, file{name, text})
	return nil
}

// Package writes an archive, which is the same for the same files.
func (d *Draft) Package(to io.Writer) error {
	zipped := gzip.NewWriter(to)
	archive := tar.NewWriter(zipped)
	for _, f := range slices.SortedFunc(slices.Values(d.files), byName) {
		err := archive.WriteHeader(&tar.Header{Name: path.Join(d.Name, f.Name), Size: int64(len(f.Data)), Mode: 0o644})
		if err == nil {
			_, err = archive.Write(f.Data)
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), zipped.Close())
}
