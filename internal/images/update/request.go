package update

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// Request asks for a change in git. It has one of Image, Newest, Rollback, Promote, Policy and Each.
type Request struct {
	// Workloads are IDs. All takes every workload in their place, but for those in Exclude.
	Workloads []string `json:"workloads,omitempty"`
	All       bool     `json:"all,omitempty"`
	Exclude   []string `json:"exclude,omitempty"`
	// Container leaves the others as they are.
	Container string `json:"container,omitempty"`

	// Image goes to each container that runs an image of that name.
	Image string `json:"image,omitempty"`
	// Newest gives each container the newest image that its policy allows.
	Newest   bool `json:"newest,omitempty"`
	Rollback bool `json:"rollback,omitempty"`
	// Promote gives the images that the workloads run to a target. An empty one stands for that of their policy.
	Promote *workload.Target `json:"promote,omitempty"`
	// Policy has new values by the name that follows an annotation's prefix. An empty one
	// removes the policy. In place of a container's name, * stands for all that are not named.
	Policy map[string]string `json:"policy,omitempty"`

	// Each takes the place of all the above, with something else for each workload, by its ID.
	Each map[string]WorkloadRequest `json:"-"`
	// Partial lets the named workloads go ahead without those that are locked or refused, as All does.
	Partial bool `json:"-"`
	// SkipMismatches leaves alone a container that does not have the image that a Move is from.
	SkipMismatches bool `json:"-"`
	// Job is passed on to the report.
	Job string `json:"-"`

	DryRun bool `json:"dryRun,omitempty"`
	// Force overrules the lock of a workload that is named, and the filter for an image that is.
	Force bool `json:"force,omitempty"`
	// Wait waits for health too.
	Wait           bool    `json:"wait,omitempty"`
	TimeoutSeconds float64 `json:"timeoutSeconds,omitempty"`
	Message        string  `json:"message,omitempty"`
	// User is a name, or "Name <email>".
	User string `json:"user,omitempty"`
}

// WorkloadRequest is the part of a Request that is for one workload: images by container, or a policy.
type WorkloadRequest struct {
	Images map[string]Move
	Policy map[string]string
}

// Move gives a container the image To. If From is set, the container must have that image now.
type Move struct{ From, To string }

func (r Request) named() []string {
	return slices.Concat(r.Workloads, slices.Sorted(maps.Keys(r.Each)))
}

// lenient reports whether a workload that cannot take the change is skipped, so that the others go ahead.
func (r Request) lenient() bool { return r.All || r.Partial }

// Kind is what the request is for.
func (r Request) Kind() status.UpdateKind {
	setsPolicy := len(r.Policy) > 0
	for _, entry := range r.Each {
		setsPolicy = setsPolicy || entry.Policy != nil
	}
	switch {
	case r.Rollback:
		return status.Rollback
	case r.Promote != nil:
		return status.Promotion
	case setsPolicy:
		return status.PolicyChange
	}
	return status.ManualUpdate
}

// Check reports a request that makes no sense.
func (r Request) Check() error {
	const maxText, maxUser, maxSeconds = 10_000, 200, 7 * 24 * 3600
	asked := slices.DeleteFunc(
		[]bool{r.Image != "", r.Newest, r.Rollback, r.Promote != nil, len(r.Policy) > 0, len(r.Each) > 0},
		func(set bool) bool { return !set })
	switch {
	case len(asked) != 1:
		return errors.New("give either an image with -i IMAGE:TAG, or --update-all-images")
	case r.All == (len(r.named()) > 0), r.All && r.Kind() != status.ManualUpdate:
		return errors.New("name a workload with -w ID, or for a release, give --all in its place")
	case r.Force && r.All && r.Newest:
		return errors.New("--force does nothing with both --all and --update-all-images: " +
			"it lifts only the lock of a named workload, and the filter for a named image")
	case r.DryRun && r.Wait:
		return errors.New("a dry run has nothing to wait for")
	case r.TimeoutSeconds < 0 || r.TimeoutSeconds > maxSeconds:
		return errors.New("the timeout must be positive, and at most a week")
	case len(r.Message) > maxText || len(r.User) > maxUser || !utf8.ValidString(r.Message+r.User):
		return fmt.Errorf("the message and the user must be UTF-8, of at most %d and %d bytes", maxText, maxUser)
	}
	if _, err := object.ParsePatterns(slices.Concat(r.named(), r.Exclude)); err != nil {
		return err
	}
	err := cmp.Or(checkPolicy(r.Policy), r.checkPromotion())
	if r.Image != "" {
		err = cmp.Or(checkImage(r.Image), err)
	}
	for _, entry := range r.Each {
		err = cmp.Or(err, checkPolicy(entry.Policy))
		for _, move := range entry.Images {
			err = cmp.Or(err, checkImage(move.To))
		}
	}
	return err
}

func (r Request) checkPromotion() error {
	switch {
	case r.Promote == nil:
		return nil
	case len(r.Exclude) > 0:
		return errors.New("a promotion takes only the workloads that are named, so it excludes none")
	case r.Promote.ID != "" && len(r.Workloads) > 1:
		return errors.New("--to names one target, so give one workload")
	}
	return r.Promote.Check()
}

func checkImage(text string) error {
	ref, err := image.Parse(text)
	if err == nil && ref.Suffix() == "" {
		return fmt.Errorf("%q has no tag: give a whole image, such as registry.example.com/app:1.2", text)
	}
	return err
}

func checkPolicy(policy map[string]string) (err error) {
	const maxValue = 1000
	for _, name := range slices.Sorted(maps.Keys(policy)) {
		switch value := policy[name]; {
		case len(value) > maxValue:
			err = fmt.Errorf("the value of %s is longer than %d bytes", name, maxValue)
		case name == workload.LockedUser, name == workload.LockedMsg:
		case (name == workload.Automated || name == workload.Locked) && (value == "true" || value == ""):
		case value == "" &&
			(name == workload.MinAge || strings.HasPrefix(name, workload.Tag) ||
				strings.HasPrefix(name, workload.RolledBack)):
		case name == workload.MinAge:
			_, err = pace.ParseDuration(value)
		case strings.HasPrefix(name, workload.Tag):
			_, err = image.ParseFilter(value)
		default:
			err = fmt.Errorf("%q is not a policy that can be set to %q", name, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
