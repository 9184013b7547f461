package helm

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"reflect"
	"strconv"

	"helm.sh/helm/v4/pkg/chart/common"
	v2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/weir-gitops/weir/internal/helm/sdk"
)

// stamped reports whether weir wrote a record's labels for that very revision. A rollback copies the labels of an older
// one, and so does helm upgrade.
func stamped(record sdk.Record) bool {
	return record.Labels[revisionLabel] == strconv.Itoa(record.Revision)
}

// madeFrom reports whether a revision was made from these inputs. It renders nothing, since a chart may render
// differently each time.
func madeFrom(ctx context.Context, release *sdk.Release, record sdk.Record, in inputs, reusesValues bool) (bool, error) {
	digest := record.Labels[inputsLabel]
	if digest != "" && (stamped(record) || digest != in.digest()) {
		return digest == in.digest(), nil
	}
	stored, errRead := release.Read(ctx, record)
	loaded, err := in.chart.Load()
	if err = cmp.Or(errRead, err); err != nil {
		return false, err
	}
	values := in.values
	if reusesValues {
		values = loader.MergeMaps(stored.Config, values)
	}
	if len(values)+len(stored.Config) > 0 && !reflect.DeepEqual(values, stored.Config) {
		return false, nil
	}
	// Helm stores a chart as this leaves it, and without its dependencies.
	if err := chartutil.ProcessDependencies(loaded, sdk.Clone(values)); err != nil {
		return false, err
	}
	return sameChart(loaded, stored.Chart) &&
		(reusesValues || reflect.DeepEqual(WithoutEmpty(loaded.Values), WithoutEmpty(stored.Chart.Values))), nil
}

func sameChart(a, b *v2.Chart) bool {
	return a.Name() == b.Name() && a.Metadata.Version == b.Metadata.Version && a.AppVersion() == b.AppVersion() &&
		maps.EqualFunc(byName(a.Templates), byName(b.Templates), bytes.Equal) &&
		maps.EqualFunc(byName(a.Files), byName(b.Files), bytes.Equal)
}

func byName(files []*common.File) map[string][]byte {
	named := map[string][]byte{}
	for _, f := range files {
		if f != nil && f.Name != "requirements.lock" { // each dependency update writes it anew
			named[f.Name] = f.Data
		}
	}
	return named
}

// WithoutEmpty drops nulls and empty mappings, which some versions of Helm keep in a chart's defaults and some do not.
func WithoutEmpty(values sdk.Values) sdk.Values {
	kept := sdk.Values{}
	for key, value := range values {
		if nested, isMap := value.(map[string]any); isMap {
			if filled := WithoutEmpty(nested); len(filled) > 0 {
				kept[key] = filled
			}
		} else if value != nil {
			kept[key] = value
		}
	}
	return kept
}
