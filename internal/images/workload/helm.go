package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/object"
)

// chartImage names the image at the top of a release's values.
const chartImage = "chart-image"

var valuesPath = object.Path{"spec", "values"}

// readValues finds the images of a HelmRelease: at the top of its values, one level down, and where annotations say.
func (w *Workload) readValues(release object.Fields, spelling Spelling) {
	values := release.Map(valuesPath...)
	w.detect(release, chartImage, valuesPath)
	for key := range values {
		if key != "image" {
			w.detect(release, key, under(valuesPath, key))
		}
	}
	w.readAliases(release, spelling)
	slices.SortFunc(w.Containers, func(a, b Container) int {
		return cmp.Compare(strings.TrimPrefix(a.Name, chartImage), strings.TrimPrefix(b.Name, chartImage))
	})
	w.Pulls.Namespace = release.Text("spec", "targetNamespace")
	for _, keys := range [][]string{{"imagePullSecrets"}, {"image", "pullSecrets"}, {"global", "imagePullSecrets"}} {
		list, _ := values.Get(keys...).([]any)
		for _, item := range list {
			name, _ := item.(string)
			entry, _ := item.(map[string]any)
			w.Pulls.Secrets = append(w.Pulls.Secrets, cmp.Or(name, object.Fields(entry).Text("name")))
		}
	}
}

// detect adds the image under a path, if that has "image: NAME" or "image: {repository: NAME}".
func (w *Workload) detect(release object.Fields, name string, at object.Path) {
	key := "image"
	if release.Map(under(at, key)...) != nil {
		at, key = under(at, key), "repository"
	}
	if release.Text(under(at, key)...) != "" {
		part := func(key string) field { return fieldAt(release, under(at, key)) }
		l := layout{registry: part("registry"), name: part(key), tag: part("tag"), digest: part("digest")}
		// The tag needs a field of its own: the chart would append its default tag to one written in the repository.
		if key == "repository" && l.tag.path == nil {
			l.tag = field{path: under(at, "tag"), absent: true}
		}
		w.add(name, l)
	}
}

// fieldAt takes a number too, which is what an unquoted tag such as 1.2 is.
func fieldAt(fields object.Fields, path object.Path) field {
	last := len(path) - 1
	value, present := fields.Map(path[:last]...)[path[last]]
	switch value := value.(type) {
	case string:
		return field{path: path, value: value}
	case int64, float64:
		return field{path: path, value: fmt.Sprint(value), number: true}
	case nil:
		if present {
			return field{path: path}
		}
	}
	return field{}
}

func (w *Workload) readAliases(release object.Fields, spelling Spelling) {
	annotations := release.Map("metadata", "annotations")
	aliases := map[string]map[string]string{}
	for _, part := range []string{"repository", "registry", "tag"} {
		for _, prefix := range slices.Backward(spelling.valuePrefixes(part)) {
			for key := range annotations {
				if alias, found := strings.CutPrefix(key, prefix); found {
					if aliases[alias] == nil {
						aliases[alias] = map[string]string{}
					}
					aliases[alias][part] = key
				}
			}
		}
	}
	for _, alias := range slices.Sorted(maps.Keys(aliases)) {
		w.readAlias(release, alias, aliases[alias])
	}
}

// readAlias takes the annotation's key for each part of the image.
func (w *Workload) readAlias(release object.Fields, alias string, keys map[string]string) {
	parts := map[string]field{}
	for _, part := range slices.Sorted(maps.Keys(keys)) {
		dotted := release.Text("metadata", "annotations", keys[part])
		parts[part] = fieldAt(release, under(valuesPath, strings.Split(strings.TrimPrefix(dotted, "."), ".")...))
		if parts[part].path == nil {
			w.warn("", "%s: spec.values has no text at %s, so the image %s is left out", keys[part], dotted, alias)
			return
		}
	}
	if parts["repository"].value == "" {
		w.warn("", "no annotation gives the repository of the image %s, so it is left out", alias)
		return
	}
	// If detect has found the same image under another name, it would be automated twice, under two policies.
	name := parts["repository"].path
	w.Containers = slices.DeleteFunc(w.Containers, func(c Container) bool { return slices.Equal(c.layout.name.path, name) })
	w.add(alias, layout{
		registry: parts["registry"],
		name:     parts["repository"],
		tag:      parts["tag"],
		digest:   fieldAt(release, under(name[:len(name)-1], "digest")),
	})
}
