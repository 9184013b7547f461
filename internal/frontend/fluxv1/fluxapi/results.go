package fluxapi

import (
	"maps"
	"strings"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

func resultsOf(report status.ImageUpdate) results {
	all := results{}
	for _, w := range report.Workloads {
		result := workloadResult{Status: "success"}
		for _, u := range w.Updates {
			if u.Container != "" {
				result.PerContainer = append(result.PerContainer, containerUpdate{
					u.Container, oldRef(u.From), oldRef(u.To),
				})
			}
		}
		if w.Skipped != "" {
			result.Status, result.Error = whySkipped(w.Skipped, report.Kind)
		}
		all[oldID(w.ID)] = result
	}
	for _, p := range report.Problems {
		if p.Severity == object.Error && p.ID != "" {
			all[oldID(p.ID)] = workloadResult{Status: "failed", Error: p.Message}
		}
	}
	maps.DeleteFunc(all, func(id string, _ workloadResult) bool { return !validID.MatchString(id) })
	return all
}

const upToDate = "image(s) up to date"

// whySkipped puts one of the reasons of package update into Flux v1's words.
func whySkipped(reason string, kind status.UpdateKind) (state, why string) {
	switch word, _, _ := strings.Cut(strings.ReplaceAll(reason, ":", " "), " "); {
	case kind == status.PolicyChange:
		return "skipped", ""
	case reason == status.UpToDate:
		return "skipped", upToDate
	case word == "locked":
		return "skipped", "locked"
	case word == "ignored", word == "paused":
		return "skipped", "ignore"
	case word == "does":
		return "ignored", "does not use image(s)"
	case reason == "excluded", reason == "a different image":
		return "ignored", reason
	}
	return "skipped", reason
}

// causes puts the errors of a report in one text.
func causes(problems []object.Problem) string {
	const shown = 20
	var lines []string
	for _, p := range problems {
		if p.Severity == object.Error && len(lines) < shown {
			lines = append(lines, strings.TrimSuffix(p.String()+"\n    "+p.Hint, "\n    "))
		}
	}
	if object.Errors(problems) > shown {
		lines = append(lines, "and more; see them all with: weir status")
	}
	return strings.Join(lines, "\n")
}
