package fluxapi

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Spec is a request for a job, as it is also kept in a git note.
type Spec struct {
	Type  string          `json:"type"`
	Cause Cause           `json:"cause"`
	Spec  json.RawMessage `json:"spec"`
}

// Cause is who asks, and why.
type Cause struct{ Message, User string }

type imageSpec struct {
	ServiceSpecs    []string
	ImageSpec, Kind string
	Excludes        []string
	Force           bool
}

type containersSpec struct {
	Kind                  string
	ContainerSpecs        map[string][]containerUpdate
	SkipMismatches, Force bool
}

type containerUpdate struct{ Container, Current, Target string }

type policySpec map[string]policyUpdate

type policyUpdate struct {
	Add    policySet `json:"add"`
	Remove policySet `json:"remove"`
}

// policySet may also be given as a list of names.
type policySet map[string]string

func (s *policySet) UnmarshalJSON(data []byte) error {
	var names []string
	if json.Unmarshal(data, &names) != nil {
		return json.Unmarshal(data, (*map[string]string)(s))
	}
	*s = policySet{}
	for _, name := range names {
		(*s)[name] = "true"
	}
	return nil
}

type autoSpec struct{ Changes []autoChange }

type autoChange struct {
	WorkloadID string
	Container  struct{ Name, Image string }
	ImageID    string
}

type workloadResult struct {
	Status       string
	Error        string `json:",omitempty"`
	PerContainer []containerUpdate
}

type results map[string]workloadResult

// note is what a commit carries.
type note struct {
	JobID  string  `json:"jobID"`
	Spec   Spec    `json:"spec"`
	Result results `json:"result"`
}

var groupOfKind = regexp.MustCompile(`^([^:]+:[^./]+)\.[^/]+/`)

// oldID drops the group, which Flux v1's IDs never have.
func oldID(id string) string { return groupOfKind.ReplaceAllString(id, "$1/") }

var (
	dottedHost = regexp.MustCompile(`localhost|[a-zA-Z0-9]\.[a-zA-Z0-9]`)
	validID    = regexp.MustCompile(`^(<cluster>|[\w-]+):[\w-]+/[\w.:-]+$`)
)

// oldRef spells an image so that fluxctl can parse it, since one that it cannot would fail the whole answer.
// It takes "host:5000/app" for a host only if the name has three parts.
func oldRef(text string) string {
	ref, err := image.Parse(text)
	if err != nil {
		return "unreadable"
	}
	host, rest, found := strings.Cut(ref.Name, "/")
	if found && strings.Contains(host, ":") && !strings.Contains(rest, "/") && !dottedHost.MatchString(host) {
		ref.Name = host + "//" + rest
	}
	if !strings.HasPrefix(ref.Digest, "sha256:") {
		ref.Digest = ""
	}
	return ref.String()
}

func newRef(text string) string { return strings.Replace(text, "//", "/", 1) }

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
	for id := range all {
		if !validID.MatchString(id) {
			delete(all, id)
		}
	}
	return all
}

const upToDate = "image(s) up to date"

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
