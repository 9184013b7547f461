package fluxv1

import (
	"context"
	"fmt"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/process"
)

// RevealSecrets adds the files that git-secret hides. They are on disk only until they have been read.
func RevealSecrets(timeout time.Duration) func(context.Context, *git.Draft) (*git.Draft, error) {
	return func(ctx context.Context, draft *git.Draft) (*git.Draft, error) {
		checkout, err := draft.Checkout(ctx)
		if err != nil {
			return nil, fmt.Errorf("cannot check the repo out for git-secret: %w", err)
		}
		defer checkout.Close()
		reveal := process.Command{
			Name:    "git secret reveal",
			Args:    []string{"git", "secret", "reveal", "-f"},
			Dir:     checkout.Dir,
			Env:     checkout.Env,
			Timeout: timeout,
			Secrets: checkout.Secrets,
		}
		if _, err := reveal.Output(ctx); err != nil {
			return nil, &object.HintedError{
				Err:  err,
				Hint: "Check that git-secret is installed, and that --git-gpg-key-import gives a key that the repo tells.",
			}
		}
		return checkout.Untracked(ctx)
	}
}
