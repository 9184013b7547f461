package engine

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/status"
)

// The actions that only the engine has. No report shows them.
const (
	// untried is the action of a step that has not run yet.
	untried status.Action = "untried"
	// leftAlone is that of an object that is neither desired nor to be deleted, and is not counted.
	leftAlone status.Action = "left"
)

// outcomeReason tells apart some outcomes that have the same action. The zero value is any other reason.
type outcomeReason int

const (
	// pausedByAnnotation is an object that is skipped for an annotation on the live object.
	pausedByAnnotation outcomeReason = iota + 1
	// takenByAnother is an object of an inventory that now has another owner.
	takenByAnother
	// earlierWave is a wait for the waves before the object's own.
	earlierWave
	// namespaceGone is an object whose namespace does not exist, or is terminating.
	namespaceGone
)

// outcome is what became of one object in a pass.
type outcome struct {
	action       status.Action
	detail, hint string
	warnings     []warning
	drift        []status.Drift
	diff         string
	hold         ledger.Reason
	// reason is set where later decisions depend on why the object was skipped, waits or has failed.
	reason outcomeReason
	// repair marks a change that undid drift, and brought nothing new from git.
	repair bool
	// behind marks a skipped object that git has changed.
	behind bool
	// remember marks a settled outcome that the ledger does not show, so that the memory must keep it.
	remember bool
	// noRequest marks an outcome that was reached with no request, so that no retry could change it.
	noRequest bool
	// hook is the phase of a hook that has been started.
	hook object.Phase
	// outlook is that of a wait or a hold.
	outlook outlook

	// err is the cause of a failure that came from the server.
	err error
	// retry asks for another try with backoff, and retryAt for one at that time.
	retry   bool
	retryAt time.Time
}

type warning struct{ message, hint string }

var unchanged = outcome{action: status.Unchanged}

func waiting(why string) outcome { return outcome{action: status.Waiting, detail: why} }

func skipped(why string) outcome { return outcome{action: status.Skipped, detail: why} }

func refused(why, hint string) outcome {
	return outcome{action: status.Failed, detail: why, hint: hint}
}

func held(reason ledger.Reason, why string) outcome {
	return outcome{action: status.Held, hold: reason, detail: why}
}

func (o outcome) retried() outcome {
	o.retry = true
	return o
}

func (o *outcome) addDetail(text string) {
	if o.detail != "" {
		o.detail += "; "
	}
	o.detail += text
}

// settled reports whether nothing is left to try.
func (o outcome) settled() bool {
	return o.action != status.Failed && o.action != status.Waiting && o.action != status.Held
}

// skipsChange reports whether a change in git is skipped for another reason than a person's pause.
func (o outcome) skipsChange() bool { return o.behind && o.reason != pausedByAnnotation }

// noVerdict reports whether an error says nothing of the manifest, nor of whether a write was made.
func noVerdict(err error) bool {
	_, answered := errors.AsType[*apierrors.StatusError](err)
	return err != nil && (kube.Undecided(err) || !answered)
}

// lasting is the part of an outcome that is still true in the next pass.
func (o outcome) lasting() outcome {
	if o.action.Changes() {
		return outcome{action: status.Unchanged, drift: o.drift}
	}
	return o
}

// failure explains an error from the server, less the secrets that it may echo.
func failure(id object.ID, err error, secrets redact.Secrets) outcome {
	o := refused(kube.Explain(err, secrets, id.GroupKind == object.Secret), kube.Hint(err))
	o.err, o.retry = err, !kube.Invalid(err)
	// An aggregated API that is down gives a bare 503, which does not say whose it is.
	groupUnnamed := strings.Contains(id.Group, ".") && !strings.Contains(o.detail, id.Group)
	quotes503 := strings.Contains(o.detail, http.StatusText(http.StatusServiceUnavailable))
	if groupUnnamed && (apierrors.IsServiceUnavailable(err) || quotes503) {
		o.detail = fmt.Sprintf("API group %s is unavailable: %s", id.Group, o.detail)
	}
	return o
}
