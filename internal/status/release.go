package status

import (
	"regexp"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

// UpdateKind is what a commit of weir's is for.
type UpdateKind string

// The kinds of release.
const (
	ManualUpdate      UpdateKind = "manual"
	AutomaticUpdate   UpdateKind = "automatic"
	Rollback          UpdateKind = "rollback"
	PolicyChange      UpdateKind = "policy"
	Promotion         UpdateKind = "promotion"
	AutomaticRollback UpdateKind = "auto-rollback"
)

// ImageUpdate is the report of a change that weir makes in git, as far as it has come.
type ImageUpdate struct {
	Kind    UpdateKind `json:"kind"`
	By      string     `json:"by,omitempty"`
	DryRun  bool       `json:"dryRun,omitempty"`
	Started time.Time  `json:"started"`
	// Revision is the commit that was pushed, and its branch. It is empty if there was nothing to commit.
	Revision Revision `json:"revision,omitzero"`
	// Review is set if that branch is not the one that is synced.
	Review bool `json:"review,omitempty"`
	// Path is set if the workloads are in a path that the app does not deploy, so that it cannot follow the commit.
	Path string `json:"path,omitempty"`
	// Cause is the failure that led to a rollback for which nobody asked.
	Cause     string           `json:"cause,omitempty"`
	Workloads []Updated        `json:"workloads"`
	Stages    []Stage          `json:"stages"`
	Problems  []object.Problem `json:"problems"`
	// Diff is given by a dry run.
	Diff string `json:"diff,omitempty"`
	// Job is that of the request, within the process that served it.
	Job string `json:"-"`
	// Done is set on the last report that a caller gets.
	Done bool `json:"done,omitempty"`
}

// NewImageUpdate begins a report whose lists are empty, and not null, in JSON.
func NewImageUpdate(kind UpdateKind) ImageUpdate {
	return ImageUpdate{
		Kind:      kind,
		Started:   time.Now().UTC(),
		Workloads: []Updated{},
		Stages:    []Stage{},
		Problems:  []object.Problem{},
	}
}

// Updated is what a release does with one workload.
type Updated struct {
	ID      string   `json:"id"`
	Updates []Update `json:"updates,omitempty"`
	Files   []string `json:"files,omitempty"`
	// Skipped says why it has no update.
	Skipped string `json:"skipped,omitempty"`
}

// UpToDate is why a workload is skipped if git has it as it was asked for.
const UpToDate = "up to date"

// Update is a new image for a container, or a new value for a policy.
type Update struct {
	Container string `json:"container,omitempty"`
	Policy    string `json:"policy,omitempty"`
	From      string `json:"from"`
	To        string `json:"to"`
}

func (u Update) String() string {
	switch {
	case u.Policy == "":
		return u.Container + ": " + u.From + " → " + u.To
	case u.To == "":
		return u.Policy + " removed"
	}
	return u.Policy + " = " + u.To
}

var updateLine = regexp.MustCompile(`^\s*(\S+): (\S+) → (\S+)\s*$`)

// ParseUpdate reads what String gives for a container. Commits have it in their messages, and other daemons read those.
func ParseUpdate(line string) (Update, bool) {
	parts := updateLine.FindStringSubmatch(line)
	if parts == nil {
		return Update{}, false
	}
	return Update{Container: parts[1], From: parts[2], To: parts[3]}, true
}

// StageName is one of the three facts of a release.
type StageName string

// The stages, in order.
const (
	Committed StageName = "committed"
	Applied   StageName = "applied"
	Healthy   StageName = "healthy"
)

// Stage is how one stage of a release came out. A warning means that it is not known to hold.
type Stage struct {
	Name    StageName `json:"name"`
	Verdict Verdict   `json:"verdict"`
	At      time.Time `json:"at"`
	Detail  string    `json:"detail,omitempty"`
}

// With gives the report with one more stage, and the problems of that stage.
func (r ImageUpdate) With(name StageName, verdict Verdict, detail string, problems ...object.Problem) ImageUpdate {
	r.Stages = append(slices.Clip(r.Stages), Stage{name, verdict, time.Now().UTC(), detail})
	r.Problems = append(slices.Clip(r.Problems), problems...)
	return r
}

// Headline names the commit, and the failure that led to it, if one did.
func (r ImageUpdate) Headline() string {
	headline := r.Revision.Short() + " " + r.Revision.Subject
	if r.Cause != "" {
		headline += ", since " + r.Cause
	}
	return headline
}

// Failed reports whether any problem is an error.
func (r ImageUpdate) Failed() bool { return object.Errors(r.Problems) > 0 }

// FirstError is the problem that best says why it failed.
func (r ImageUpdate) FirstError() (object.Problem, bool) {
	for _, problem := range r.Problems {
		if problem.Severity == object.Error {
			return problem, true
		}
	}
	return object.Problem{}, false
}

// Workload is an object that runs images, as git has it.
type Workload struct {
	ID string `json:"id"`
	// App is set if those of many are listed.
	App string `json:"app,omitempty"`
	object.Origin
	// FromChartOf is the HelmRelease whose chart has it, if it is not in a file of the repo. The file is then a template.
	FromChartOf string `json:"fromChartOf,omitempty"`
	Automated   bool   `json:"automated"`
	Locked      bool   `json:"locked"`
	Ignored     bool   `json:"ignored"`
	// LockedBy and LockReason are for information only.
	LockedBy   string `json:"lockedBy,omitempty"`
	LockReason string `json:"lockReason,omitempty"`
	MinAge     string `json:"minAge,omitempty"`
	// PromoteTo is where its images are promoted to. Promotion is set if a policy does that unasked.
	PromoteTo    string          `json:"promoteTo,omitempty"`
	Promotion    *PromotionState `json:"promotion,omitempty"`
	AutoRollback bool            `json:"autoRollback,omitempty"`
	// Unrendered is set if its file does not render. It is then described as the cluster has it.
	Unrendered bool `json:"unrendered,omitempty"`
	// State is "applied", or the action that stands in its way.
	State      string           `json:"state"`
	Detail     string           `json:"detail,omitempty"`
	Health     object.Health    `json:"health,omitzero"`
	Containers []Container      `json:"containers"`
	Problems   []object.Problem `json:"problems,omitempty"`
}

// Container is one image of a workload.
type Container struct {
	Name  string `json:"name"`
	Image string `json:"image"`
	// Running is the image that the cluster runs, if that is another. In a rollout, it is the one being replaced.
	Running string `json:"running,omitempty"`
	// NotRunning is set if the pods have been looked at, and none runs Image.
	NotRunning bool   `json:"notRunning,omitempty"`
	Filter     string `json:"filter,omitempty"`
	RolledBack string `json:"rolledBack,omitempty"`
	// Scan is given only by weir images.
	Scan *Scan `json:"scan,omitempty"`
}

// Scan is what a registry has for a container.
type Scan struct {
	// Next is the image that its policy chooses, if that is a new one.
	Next string `json:"next,omitempty"`
	// Note says why there was no scan, why no image can be chosen, or why the chosen one is not released.
	Note string `json:"note,omitempty"`
	// Error is why the scan failed.
	Error *object.Problem `json:"error,omitempty"`
	// Tags counts all, and Matching those that the filter takes. Candidates may be fewer.
	Tags       int         `json:"tags"`
	Matching   int         `json:"matching"`
	Candidates []Candidate `json:"candidates"`
}

// Candidate is a tag, and why it is or is not chosen. Its digest and build time are given where the policy needed them.
type Candidate struct {
	Tag     string    `json:"tag"`
	Digest  string    `json:"digest,omitempty"`
	Built   time.Time `json:"built,omitzero"`
	Verdict string    `json:"verdict"`
	Reason  string    `json:"reason"`
}

// Automation is how the search for new images is going.
type Automation struct {
	// Workloads counts those that are automated, and neither locked nor ignored.
	Workloads int `json:"workloads"`
	// InReview counts the images that wait on the branch for review.
	InReview int `json:"inReview,omitempty"`
	// Off says why none of them is scanned.
	Off        string     `json:"off,omitempty"`
	Registries []Registry `json:"registries"`
	// Promotions has each workload whose images are promoted unasked.
	Promotions []PromotionState `json:"promotions,omitempty"`
}

// PromotionPhase is how far the images that a workload has now have come towards their target.
type PromotionPhase string

// The phases, in order.
const (
	AwaitsHealth  PromotionPhase = "waiting"
	Soaking       PromotionPhase = "soaking"
	PromotionHeld PromotionPhase = "held"
	Promoted      PromotionPhase = "promoted"
)

// PromotionState says what the promotion of one workload waits for.
type PromotionState struct {
	ID    string         `json:"id"`
	To    string         `json:"to"`
	Phase PromotionPhase `json:"phase"`
	// Until is the end of the soak, if the workload stays healthy.
	Until  time.Time `json:"until,omitzero"`
	Detail string    `json:"detail,omitempty"`
}

// Registry says how old the knowledge of one host is.
type Registry struct {
	Host string `json:"host"`
	// Images counts the containers whose images it has, and Failing those whose last scan failed.
	Images  int `json:"images"`
	Failing int `json:"failing"`
	// Scanned is the oldest of their last good scans. It is zero if one has had none.
	Scanned time.Time `json:"scanned,omitzero"`
}
