package source

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	watcher "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
)

// request is an entry of spec.artifacts with its captures filled in, which become labels too.
type request struct {
	watcher.OutputArtifact
	labels map[string]string
}

var capture = regexp.MustCompile(`\{([A-Za-z_][A-Za-z0-9_]*)\}`)

// requests gives the entries of spec.artifacts, once for each directory that spec.pathPattern matches.
func (g *generation) requests() (requests []request, err error) {
	if g.Spec.PathPattern == "" {
		for _, spec := range g.Spec.OutputArtifacts {
			requests = append(requests, request{OutputArtifact: spec})
		}
		return requests, nil
	}

	from, pattern, err := g.input(g.Spec.PathPattern)
	if err != nil {
		return nil, fmt.Errorf("spec.pathPattern: %w", err)
	}
	files, err := from.files()
	if err != nil {
		return nil, err
	}
	dirs := map[string]bool{}
	for name := range files.Set() {
		for dir := path.Dir(name); dir != "." && !dirs[dir]; dir = path.Dir(dir) {
			dirs[dir] = true
		}
	}
	requests, err = expand(pattern, slices.Sorted(maps.Keys(dirs)), g.Spec.OutputArtifacts)
	if err != nil {
		return nil, toolkit.Stall(watcher.ValidationFailedReason, fmt.Errorf("spec.pathPattern: %w", err))
	}
	return requests, nil
}

func expand(pattern string, dirs []string, specs []watcher.OutputArtifact) (requests []request, err error) {
	if strings.ContainsAny(capture.ReplaceAllString(pattern, ""), "{}") {
		return nil, fmt.Errorf("%s has a capture that is not like {name}", pattern)
	}
	quoted := strings.NewReplacer(`\{`, "{", `\}`, "}").Replace(regexp.QuoteMeta(pattern))
	matcher, err := regexp.Compile("^" + capture.ReplaceAllString(quoted, "(?P<$1>[^/]+)") + "$")
	if err != nil {
		return nil, err
	}
	for _, dir := range dirs {
		match := matcher.FindStringSubmatch(dir)
		if match == nil {
			continue
		}
		captures := map[string]string{}
		for i, name := range matcher.SubexpNames()[1:] {
			captures[name] = match[i+1]
		}
		for _, spec := range specs {
			filled, err := fill(spec, captures)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", dir, err)
			}
			requests = append(requests, filled)
		}
	}
	return requests, nil
}

// fill puts captures into an entry: as they are in its paths, and in lower case in its name and labels.
func fill(spec watcher.OutputArtifact, captures map[string]string) (r request, err error) {
	r = request{OutputArtifact: spec, labels: map[string]string{}}
	for name, value := range captures {
		r.labels[name] = strings.ToLower(value)
		if len(validation.IsValidLabelValue(r.labels[name])) > 0 {
			return r, fmt.Errorf("%q cannot be the value of a label", value)
		}
	}
	replace := func(text string, values map[string]string) string {
		return capture.ReplaceAllStringFunc(text, func(use string) string {
			value, found := values[strings.Trim(use, "{}")]
			if !found {
				err = fmt.Errorf("it has no capture %s", use)
			}
			return value
		})
	}
	r.Name, r.Copy = replace(spec.Name, r.labels), slices.Clone(spec.Copy)
	for i, operation := range r.Copy {
		r.Copy[i].From, r.Copy[i].To = replace(operation.From, captures), replace(operation.To, captures)
	}
	if err == nil && len(validation.IsDNS1123Subdomain(r.Name)) > 0 {
		err = fmt.Errorf("%q cannot be the name of an artifact", r.Name)
	}
	return r, err
}
