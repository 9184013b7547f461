package engine

import (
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

// untried is the action of a step that has not run yet.
const untried status.Action = "untried"

// outcome is what became of one object in a pass.
type outcome struct {
	action       status.Action
	detail, hint string
	warnings     []warning
	drift        []status.Drift
	diff         string
	hold         ledger.Reason
	repair       bool
	// behind marks a skipped object that git has changed.
	behind bool
	// paused marks an object that is skipped for its live annotation.
	paused bool
	// taken marks an object of an inventory that is now another's.
	taken bool
	// lasts marks a settled outcome that the ledger does not show, and that must be remembered.
	lasts bool
	// unasked marks an outcome that was reached with no request, so that no retry could change it.
	unasked bool
	// deferred marks a wait for an earlier wave, and noNamespace an object whose namespace is gone or going.
	deferred, noNamespace bool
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

// mayPass reports whether a failure says nothing of the manifest, as when the server gave no verdict.
func (o outcome) mayPass() bool { return o.err != nil && (kube.Undecided(o.err) || !answered(o.err)) }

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
	aggregated := strings.Contains(id.Group, ".") && !strings.Contains(o.detail, id.Group)
	if aggregated &&
		(apierrors.IsServiceUnavailable(err) ||
			strings.Contains(o.detail, http.StatusText(http.StatusServiceUnavailable))) {
		o.detail = fmt.Sprintf("API group %s is unavailable: %s", id.Group, o.detail)
	}
	return o
}
