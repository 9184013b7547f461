package helm

import (
	"errors"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// RecoverLibrary turns a panic into an error. It leaves out the cause, which may quote a value.
func RecoverLibrary(err *error) {
	if recover() != nil {
		*err = errors.New("the Helm library crashed on this release")
	}
}

// explain is the only way by which an error's text leaves a reconcile.
func (r *reconciliation) explain(err error, moreSecrets ...string) string {
	return Explain(err, slices.Concat(r.secrets, moreSecrets, r.release.Secrets, r.specSecrets(r.live)))
}

// Explain gives the text of a release's error with its hint, less the secrets.
func Explain(err error, secrets redact.Secrets) string {
	if _, plain := errors.AsType[secretFreeError](err); plain {
		secrets = nil
	}
	return strings.TrimSpace(sdk.Explain(err, secrets) + "\n" + hintFor(err))
}

func hintFor(err error) string {
	if hinted, ok := errors.AsType[*object.HintedError](err); ok {
		return hinted.Hint
	}
	text := err.Error()
	if strings.Contains(text, "duplicate entries for key") || strings.Contains(text, "field not declared in schema") {
		return "Fix the chart or its values. To apply it as it is, set disableOpenAPIValidation: true."
	}
	return kube.Hint(err)
}
