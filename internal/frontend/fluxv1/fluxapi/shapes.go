package fluxapi

import "encoding/json"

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
