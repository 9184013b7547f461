package helm

import (
	"fmt"
	"slices"

	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
)

// Answer is the value of the annotation by which a person confirms or declines an uninstall.
type Answer string

// The answers.
const (
	Unasked      Answer = ""
	Confirmed    Answer = "true"
	Declined     Answer = "false"
	WithoutHooks Answer = "without-hooks"
)

// AnswerIn reads the answer in a HelmRelease's annotations. An invalid value is an error and counts as Unasked, so that
// a typo never confirms an uninstall.
func AnswerIn(annotations map[string]string) (Answer, error) {
	given := Answer(annotations[object.UninstallAnnotation])
	if !slices.Contains([]Answer{Unasked, Confirmed, Declined, WithoutHooks}, given) {
		return Unasked, fmt.Errorf(`%s must be "true", "false" or "without-hooks", not %q`, object.UninstallAnnotation, given)
	}
	return given, nil
}

// Hint gives the command that annotates a HelmRelease with the answer.
func (a Answer) Hint(id object.ID, purpose string) string {
	return fmt.Sprintf("%s: kubectl -n %s annotate --overwrite helmreleases.%s %s %s=%s", purpose,
		id.Namespace, id.Group, id.Name, object.UninstallAnnotation, a)
}

// HooksHint says how to get past an uninstall that has failed. It does not offer to replace a confirmation with
// WithoutHooks, since the uninstall would then be held again.
func (a Answer) HooksHint(id object.ID, release *sdk.Release) string {
	if a == Confirmed {
		return fmt.Sprintf("To skip its hooks: helm -n %s uninstall --no-hooks %s. %s", release.Storage, release.Name.Name,
			Declined.Hint(id, "To leave it as it is"))
	}
	return WithoutHooks.Hint(id, "To skip its hooks") + ". To leave it as it is, give false."
}

// WhyHeld says why an uninstall must wait for a person, or returns "". Unchecked is the error that kept its risk from
// being known.
func WhyHeld(risk safety.Risk, unchecked error) string {
	switch {
	case unchecked != nil:
		return "what it would delete cannot be checked: " + unchecked.Error()
	case risk.Verdict != safety.Safe:
		return "that would delete " + risk.Why
	}
	return ""
}

// HoldError says that an uninstall is held, and how to confirm or decline it.
func HoldError(id object.ID, release sdk.Name, why string) error {
	return &object.HintedError{
		Err:  fmt.Errorf("release %s is not uninstalled, since %s", release, why),
		Hint: Confirmed.Hint(id, "To uninstall it") + ". To keep it, give false.",
	}
}
