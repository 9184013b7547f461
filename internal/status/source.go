package status

import (
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

// Source is all that a daemon knows, and how old that knowledge is.
type Source struct {
	object.Owner
	Version string `json:"version"`
	// Now is the daemon's clock, against which the other times are to be read.
	Now time.Time `json:"now"`
	// Leading is false on a standby, which knows only what the cluster stores.
	Leading bool `json:"leading"`
	// Leader is the process that holds the Lease, if that is known.
	Leader string `json:"leader,omitempty"`
	// Replicas is absent unless the leader has followers. The leader comes first.
	Replicas []Replica `json:"replicas,omitempty"`
	// Unreachable is set while the API server does not answer. All that is known of the cluster is then that old.
	Unreachable *Unreachable `json:"unreachable,omitempty"`

	// Apps is absent unless custom resources describe them. Then App names the one that the report is about, or with
	// none, it is about them all: it has Sources, and no repo or revision.
	App     string     `json:"app,omitempty"`
	Apps    []Resource `json:"apps,omitzero"`
	Sources []Resource `json:"sources,omitzero"`

	Repo  string   `json:"repo"`
	Ref   string   `json:"ref"`
	Paths []string `json:"paths"`

	// Fetched is the head at the last fetch that worked.
	Fetched Reached `json:"fetched,omitzero"`
	// FetchError is why the last fetch failed, if it did. It is among the problems too.
	FetchError string `json:"fetchError,omitempty"`
	// Synced is the commit that the cluster is being kept at, and when it was last compared.
	Synced Reached `json:"synced,omitzero"`
	// Applied is the last commit of which every object was applied.
	Applied Reached `json:"applied,omitzero"`
	Running []Step  `json:"running"`

	Controls
	Objects Objects `json:"objects"`
	Outstanding
	Health     HealthCounts `json:"health"`
	Unhealthy  []Rollout    `json:"unhealthy"`
	Watches    []Watch      `json:"watches"`
	Automation Automation   `json:"automation"`
	// Promotion is set for an app that moves a tag.
	Promotion *TagPromotion `json:"promotion,omitempty"`
	// Releases are the HelmReleases of Flux v2.
	Releases []Resource `json:"releases,omitempty"`
	// HelmReleases is absent without --helm. It has those that are not in git too.
	HelmReleases []HelmRelease `json:"helmReleases,omitzero"`
	Omitted      Omitted       `json:"omitted,omitzero"`
}

// Replica is one process of a daemon, with its share of the work.
type Replica struct {
	Name string `json:"name"`
	// Clusters are the addresses of those that it deploys to. The leader has weir's own too.
	Clusters []string `json:"clusters"`
	Apps     int      `json:"apps"`
	// Error is why it and the leader cannot reach each other.
	Error string `json:"error,omitempty"`
}

// Unreachable says when the API server last answered, or if it never has, when it was first asked.
type Unreachable struct {
	Since time.Time `json:"since"`
	Error string    `json:"error"`
}

// Omitted counts what a brief status leaves out of each list.
type Omitted struct {
	Problems int `json:"problems"`
	Waiting  int `json:"waiting"`
	Skipped  int `json:"skipped"`
	Held     int `json:"held"`
	Drift    int `json:"drift"`
}

// Brief keeps only the beginning of the lists that can have every object of a repo, as in a suspension or after an
// empty render.
func (s Source) Brief() Source {
	s.Omitted = Omitted{cut(&s.Problems), cut(&s.Waiting), cut(&s.Skipped), cut(&s.Held), cut(&s.Drift)}
	return s
}

func cut[T any](list *[]T) (omitted int) {
	const few = 100
	omitted = max(len(*list)-few, 0)
	*list = (*list)[:len(*list)-omitted]
	return omitted
}

// HelmRelease is the state of one helm.fluxcd.io/v1 HelmRelease that the daemon runs.
type HelmRelease struct {
	ID     string    `json:"id"`
	Object object.ID `json:"object"`
	// Release and Namespace are as the helm program has them.
	Release   string        `json:"release"`
	Namespace string        `json:"namespace"`
	Chart     string        `json:"chart,omitempty"`
	Revision  string        `json:"revision,omitempty"`
	Phase     string        `json:"phase,omitempty"`
	Health    object.Health `json:"health"`
	// Waiting is why nothing is done to it for now.
	Waiting string `json:"waiting,omitempty"`
	// Conditions has True, False or Unknown for each of the object's.
	Conditions map[string]string `json:"conditions"`
	Labels     map[string]string `json:"labels,omitempty"`
}

// Reached is a revision, and when a stage came to it.
type Reached struct {
	Revision
	At time.Time `json:"at"`
}

// Objects counts the objects in git by state.
type Objects struct {
	Total   int `json:"total"`
	Applied int `json:"applied"`
	Skipped int `json:"skipped"`
	Waiting int `json:"waiting"`
	Failed  int `json:"failed"`
}

// HealthCounts counts the live objects by condition.
type HealthCounts struct {
	Healthy     int `json:"healthy"`
	Progressing int `json:"progressing"`
	Failed      int `json:"failed"`
	Unknown     int `json:"unknown"`
}

// Add counts one object.
func (c *HealthCounts) Add(condition object.Condition) {
	switch condition {
	case object.Healthy:
		c.Healthy++
	case object.Progressing:
		c.Progressing++
	case object.Failing:
		c.Failed++
	case object.Unknown:
		c.Unknown++
	}
}

// Watch says how far the picture of one kind can be trusted.
type Watch struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	// Cluster is set for one that is not weir's own, in a report that covers several apps.
	Cluster string `json:"cluster,omitempty"`
	// Name is set for a watch of one object, and Helm for one that serves Helm releases.
	Name string `json:"name,omitempty"`
	Helm bool   `json:"helm,omitempty"`
	// Heard is when the server last showed that the picture is current.
	Heard  time.Time `json:"heard,omitzero"`
	Stalls int       `json:"stalls"`
	Error  string    `json:"error,omitempty"`
}

func (w Watch) String() string {
	text := strings.TrimSuffix(w.Kind+"/"+w.Name, "/")
	if w.Namespace != "" {
		text += " in " + w.Namespace
	}
	if w.Cluster != "" {
		text += " at " + w.Cluster
	}
	if w.Helm {
		text += " for Helm"
	}
	return text
}

// Explanation is all that is known of one object.
type Explanation struct {
	// App is set if the daemon was asked about all its apps.
	App string `json:"app,omitempty"`
	ID  string `json:"id"`
	object.Origin
	Unit string `json:"unit,omitempty"`
	// FromChartOf is the HelmRelease whose chart has it, if it is not in a file of the repo. The file is then a template.
	FromChartOf string `json:"fromChartOf,omitempty"`
	// State is "applied", or the action that stands in its way.
	State  string `json:"state"`
	Detail string `json:"detail,omitempty"`
	// LastApplied is the write that brought its present manifest, and LastRepaired the last to send that again.
	LastApplied  Reached   `json:"lastApplied,omitzero"`
	LastRepaired time.Time `json:"lastRepaired,omitzero"`
	// Commits are set if that write's sync brought several, any of which may have made the change. They are as in a Record.
	Commits     []Revision `json:"commits,omitempty"`
	MoreCommits int        `json:"moreCommits,omitempty"`
	// LastChange is the newest entry for the object in the history.
	LastChange  *Change          `json:"lastChange,omitempty"`
	Health      object.Health    `json:"health,omitzero"`
	DependsOn   []string         `json:"dependsOn,omitempty"`
	Problems    []object.Problem `json:"problems,omitempty"`
	Drift       []Drift          `json:"drift,omitempty"`
	HelmRelease *HelmRelease     `json:"helmRelease,omitempty"`
}

// Verdict is how a check came out.
type Verdict string

// The verdicts.
const (
	Pass Verdict = "ok"
	Warn Verdict = "warning"
	Fail Verdict = "error"
)

// Check is one finding of weir doctor.
type Check struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	Message string  `json:"message"`
	Hint    string  `json:"hint,omitempty"`
}

// Add adds the counts of another app.
func (o *Objects) Add(more Objects) {
	o.Total += more.Total
	o.Applied += more.Applied
	o.Skipped += more.Skipped
	o.Waiting += more.Waiting
	o.Failed += more.Failed
}

// Join adds the counts of another app.
func (c *HealthCounts) Join(more HealthCounts) {
	c.Healthy += more.Healthy
	c.Progressing += more.Progressing
	c.Failed += more.Failed
	c.Unknown += more.Unknown
}
