package chart

import (
	"errors"
	"fmt"
	"path"
	"regexp"

	"helm.sh/helm/v4/pkg/chart/loader/archive"

	"github.com/weir-gitops/weir/internal/document"
)

var (
	// parsedByHelm matches the files of a chart, or of a dependency in it, that Helm reads as YAML outside of any template.
	parsedByHelm = regexp.MustCompile(`^(charts/[^/]+/)*((Chart|requirements)\.(yaml|lock)|values\.yaml|crds/.*)$`)
	// packedDependency matches an archive that Helm unpacks.
	packedDependency = regexp.MustCompile(`^(charts/[^/]+/)*charts/[^_./][^/]*\.tgz$`)
)

// limits are applied to a chart before Helm loads it.
// Helm has none on aliases, and its own on size begins anew in each archive.
type limits struct {
	meter document.Meter
	size  int64
}

// check goes through the files of a chart, which is within the archives of that name.
func (l *limits) check(within string, files []file, depth int) error {
	if depth > maxDepth {
		return errors.New("its dependencies are packed in each other without end")
	}
	for _, f := range files {
		name := path.Join(within, f.Name)
		l.size += int64(len(f.Data))
		if l.size > archive.MaxDecompressedChartSize {
			return fmt.Errorf("%s: with it the chart is over Helm's limit of %d MiB", name,
				archive.MaxDecompressedChartSize>>20)
		}
		if parsedByHelm.MatchString(f.Name) {
			bad := l.meter.Check(f.Data)
			if bad != nil {
				return fmt.Errorf("%s: %w", bad.Problem(name).Origin, bad)
			}
		}
		if packedDependency.MatchString(f.Name) {
			inner, err := untar(f.Data)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			err = l.check(name, inner, depth+1)
			if err != nil {
				return err
			}
		}
	}
	return nil
}
