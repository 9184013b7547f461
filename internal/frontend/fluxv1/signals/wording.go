package signals

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/status"
)

// Wording is the message of a commit as Flux v1 would write it.
func Wording(request update.Request, kind status.UpdateKind, workloads []status.Updated) string {
	ids, refs := namesOf(workloads)
	switch message := strings.TrimSpace(request.Message); {
	case kind == status.PolicyChange:
		return policyWording(message, workloads)
	case message != "":
		return message
	case kind == status.AutomaticUpdate && len(refs) == 1:
		return "Auto-release " + refs[0]
	case kind == status.AutomaticUpdate:
		return fmt.Sprintf("Auto-release multiple (%d) images\n\n - %s", len(refs), strings.Join(refs, "\n - "))
	case request.All:
		return "Release " + cmp.Or(request.Image, "all latest") + " to all"
	case request.Image != "" || request.Newest:
		return "Release " + cmp.Or(request.Image, "all latest") + " to " + strings.Join(ids, ", ")
	}
	text := "Update image refs in " + strings.Join(ids, ", ") + "\n"
	for _, w := range workloads {
		_, refs := namesOf([]status.Updated{w})
		text += "\n" + w.ID + "\n- " + strings.Join(refs, "\n- ") + "\n"
	}
	return text
}

func policyWording(message string, workloads []status.Updated) string {
	const other = "Updated policies"
	byType := map[string][]string{}
	for _, w := range workloads {
		for _, u := range w.Updates {
			word := other
			switch {
			case u.Policy == workload.Automated && u.To != "":
				word = "Automated"
			case u.Policy == workload.Automated:
				word = "Deautomated"
			case u.Policy == workload.Locked && u.To != "":
				word = "Locked"
			case u.Policy == workload.Locked:
				word = "Unlocked"
			case (u.Policy == workload.LockedUser || u.Policy == workload.LockedMsg) && len(w.Updates) > 1:
				continue // it is part of a lock
			}
			byType[word] = slices.Compact(append(byType[word], w.ID))
		}
	}
	var lines []string
	for _, word := range []string{"Automated", "Deautomated", "Locked", "Unlocked", other} {
		if ids := byType[word]; len(ids) > 0 {
			lines = append(lines, word+": "+strings.Join(ids, ", "))
		}
	}
	if message == "" && len(lines) == 1 {
		return lines[0]
	}
	return cmp.Or(message, "Updated workload policies") + strings.Join(append([]string{"\n"}, lines...), "\n- ")
}
