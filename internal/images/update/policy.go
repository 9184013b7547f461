package update

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
)

func (m *planner) changePolicy(in *intent) {
	values := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(m.request.Policy)) { // * sorts before any name
		value := m.request.Policy[name]
		if filter, err := image.ParseFilter(value); err == nil && strings.HasPrefix(name, workload.Tag) {
			value = filter.String()
			if filter.IsDefault() {
				value = ""
			}
		}
		switch policy, container, perContainer := strings.Cut(name, "."); {
		case container == "*":
			for _, c := range in.Containers {
				values[policy+"."+c.Name] = value
			}
		case perContainer && in.Container(container) == nil && (value != "" || in.Value(name) == ""):
			in.Err = in.noSuchContainer(container)
		default:
			values[name] = value
		}
	}
	if in.Locked && values[workload.Locked] != "" && values[workload.LockedMsg] == "" {
		// Locking again keeps the first lock's user and reason.
		delete(values, workload.LockedUser)
		delete(values, workload.LockedMsg)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		in.setPolicy(name, values[name])
	}
	if values[workload.Automated] != "" {
		warnOfNoFilter(in, values)
	}
}

func warnOfNoFilter(in *intent, values map[string]string) {
	for _, c := range in.Containers {
		if filter, set := values[workload.Tag+c.Name]; filter == "" && (set || in.Value(workload.Tag+c.Name) == "") {
			in.warnings = append(in.warnings, &object.HintedError{
				Err: fmt.Errorf("container %s has no filter, so it takes whichever tag of %s was built last", c.Name,
					c.Ref.Name),
				Hint: fmt.Sprintf("To narrow that: weir policy -w %s --tag '%s=semver:^1'", in.name, c.Name),
			})
		}
	}
}
