package chart

import (
	"errors"
	"fmt"
	"path"
	"regexp"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	v2 "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/weir-gitops/weir/internal/document"
)

const (
	// MaxValues bounds the keys and values in a chart's values, and in one values file. Helm copies them many times.
	MaxValues = 200_000
	// maxCRDValues bounds the keys and values in a chart's crds directories.
	maxCRDValues = 1_000_000
)

// ErrTooManyValues is the error of values that exceed MaxValues.
var ErrTooManyValues = fmt.Errorf("there are more keys and values than the limit of %d", MaxValues)

var errChartTooLarge = fmt.Errorf("with it the chart is over Helm's limit of %d MiB", archive.MaxDecompressedChartSize>>20)

// These match the files of a chart, or of a dependency in it, that Helm reads outside of any template.
var (
	valuesFile       = regexp.MustCompile(`^(charts/[^/]+/)*((Chart|requirements)\.(yaml|lock)|values\.yaml)$`)
	crdFile          = regexp.MustCompile(`^(charts/[^/]+/)*crds/`)
	packedDependency = regexp.MustCompile(`^(charts/[^/]+/)*charts/[^_./][^/]*\.tgz$`)
)

// limits are applied to a chart before Helm loads it.
// Helm has no limit on YAML aliases, and its limit on size starts again for each nested archive.
type limits struct {
	values, crds document.Budget
	size         int64
}

// checkYAML applies the limits to one file.
func (l *limits) checkYAML(name string, f file) error {
	var bad *document.Fault
	switch {
	case valuesFile.MatchString(f.Name):
		bad = l.values.Check(f.Data)
	case crdFile.MatchString(f.Name):
		bad = l.crds.Check(f.Data)
	}
	switch {
	case bad != nil:
		return fmt.Errorf("%s: %w", bad.Problem(name).Origin, bad)
	case l.values.Values > MaxValues:
		return fmt.Errorf("%s: with it, %w", name, ErrTooManyValues)
	case l.crds.Values > maxCRDValues:
		return fmt.Errorf("%s: with it, the CRDs have more keys and values than the limit of %d", name, maxCRDValues)
	}
	return nil
}

// expandedSize counts the values and the templates of a chart as Helm will have them: with one copy of a dependency
// for each of its aliases, and the global values in each copy. It stops counting once that exceeds MaxValues.
func expandedSize(c *v2.Chart, globals int) int {
	total := 1 + globals + countValues(c.Values) + len(c.Templates)
	globals += countValues(c.Values["global"])
	for _, sub := range c.Dependencies() {
		copies := 0
		for _, wanted := range c.Metadata.Dependencies {
			if wanted.Name == sub.Name() {
				copies++
			}
		}
		total = min(total+max(copies, 1)*expandedSize(sub, globals), MaxValues+1)
	}
	return total
}

// countValues counts the keys and values in decoded YAML.
func countValues(value any) (n int) {
	switch value := value.(type) {
	case map[string]any:
		for _, member := range value {
			n += 2 + countValues(member)
		}
	case []any:
		for _, item := range value {
			n += 1 + countValues(item)
		}
	}
	return n
}

// check applies the limits to a chart's files, and to its packed dependencies. Errors put within before a file's name.
func (l *limits) check(within string, files []file, depth int) error {
	if depth > maxDepth {
		return errors.New("its dependencies are packed in each other without end")
	}
	for _, f := range files {
		name := path.Join(within, f.Name)
		l.size += int64(len(f.Data))
		if l.size > archive.MaxDecompressedChartSize {
			return fmt.Errorf("%s: %w", name, errChartTooLarge)
		}
		err := l.checkYAML(name, f)
		if err != nil {
			return err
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
