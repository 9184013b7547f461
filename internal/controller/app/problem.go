package app

import (
	"errors"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// Problem says what an error is, and what to do about it.
func Problem(err error) object.Problem {
	problem := object.Problem{Severity: object.Error, Message: err.Error(), Hint: kube.Hint(err)}
	if hinted, ok := errors.AsType[*object.HintedError](err); ok {
		problem.Hint = hinted.Hint
	} else if fetch, ok := errors.AsType[*git.FetchError](err); ok {
		problem.Hint = fetch.Hint()
	} else if _, ok := errors.AsType[*git.UnverifiedError](err); ok {
		problem.Hint = "Replace it with a signed commit. " +
			"To accept it as it is, give it or a later commit to --git-trust-commit."
	} else if _, ok := errors.AsType[*kube.LeaseHeldError](err); ok {
		problem.Hint = "If that is a daemon, ask it instead: weir sync, or weir prune with no --name."
	}
	return problem
}
