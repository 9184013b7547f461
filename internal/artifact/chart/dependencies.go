package chart

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	v2 "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
)

// withDependencies adds the dependencies that a chart lacks, and drops vendored copies in versions that it no longer wants.
func (b *builder) withDependencies(ctx context.Context, dir string, files []file, depth int) ([]file, error) {
	loaded, err := load(files)
	if err != nil {
		return nil, err
	}
	wanted, have := loaded.Metadata.Dependencies, loaded.Dependencies()
	for _, dependency := range wanted {
		if dependency.Repository == "" ||
			slices.ContainsFunc(have, func(sub *v2.Chart) bool { return meets(sub, dependency) }) {
			continue
		}
		more, err := b.dependency(ctx, dir, *dependency, loaded.Lock, depth)
		var sub *v2.Chart
		if err == nil {
			sub, err = load(more)
		}
		if err == nil && !meets(sub, dependency) {
			err = fmt.Errorf("%s is wanted, and %s %s is there", dependency.Version, sub.Name(), sub.Metadata.Version)
		}
		if err != nil {
			return nil, fmt.Errorf("dependency %s: %w", dependency.Name, err)
		}
		files = withoutOutdated(files, dependency.Name, wanted)
		have = append(have, sub)
		for _, f := range more {
			files = append(files, file{path.Join("charts", sub.Name()+"-"+sub.Metadata.Version, f.Name), f.Data})
		}
	}
	return files, nil
}

func meets(sub *v2.Chart, dependency *v2.Dependency) bool {
	return sub.Name() == dependency.Name &&
		(dependency.Version == "" || chartutil.IsCompatibleRange(dependency.Version, sub.Metadata.Version))
}

// withoutOutdated drops the archives of a chart that meet no dependency, as helm dependency update would.
// Helm would install them too.
func withoutOutdated(files []file, name string, wanted []*v2.Dependency) []file {
	return slices.DeleteFunc(files, func(f file) bool {
		if path.Dir(f.Name) != "charts" || path.Ext(f.Name) != ".tgz" {
			return false
		}
		inner, _ := untar(f.Data) // The chart has been loaded with this archive, so it is valid.
		sub, err := load(inner)
		return err == nil && sub.Name() == name &&
			!slices.ContainsFunc(wanted, func(d *v2.Dependency) bool { return meets(sub, d) })
	})
}

func (b *builder) dependency(
	ctx context.Context, dir string, wanted v2.Dependency, lock *v2.Lock, depth int,
) ([]file, error) {
	if relative, local := strings.CutPrefix(wanted.Repository, "file://"); local {
		if path.IsAbs(relative) {
			return nil, errors.New("a file:// repository must be relative to the chart")
		}
		return b.chartAt(ctx, path.Join(dir, relative), depth+1)
	}
	ref := Ref{Repository: wanted.Repository, Name: wanted.Name, Version: lockedVersion(wanted, lock)}
	if !exact(ref.Version) && b.inputs.rangesResolved.IsZero() {
		b.inputs.rangesResolved = time.Now()
	}
	return b.fetch(ctx, ref)
}

func lockedVersion(wanted v2.Dependency, lock *v2.Lock) string {
	if wanted.Version == "" {
		wanted.Version = "*"
	}
	if lock != nil {
		for _, locked := range lock.Dependencies {
			if locked != nil && locked.Name == wanted.Name && chartutil.IsCompatibleRange(wanted.Version, locked.Version) {
				return locked.Version
			}
		}
	}
	return wanted.Version
}
