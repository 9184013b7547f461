package imageupdate

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	automationv1 "github.com/fluxcd/image-automation-controller/api/v1"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/process/worker"
)

// signingJob runs in a worker, since a tenant's key can ask for any time and memory to be unlocked.
var signingJob = worker.NewJob("sign-commit", func(in signingInput, _ func(bool) bool) (string, error) {
	return in.Key.Sign(in.Payload)
})

type signingInput struct {
	Key     git.SigningKey
	Payload string
}

// authorOf gives a message with no text, which has the automation's author and signs with its key.
func authorOf(ctx context.Context, references *toolkit.References, a *automation) (git.Message, error) {
	commit := a.Spec.GitSpec.Commit
	// The spec may leave the name out, and git may not.
	name := cmp.Or(strings.TrimSpace(commit.Author.Name), commit.Author.Email, a.Name)
	message := git.Message{Committer: git.Person{Name: name, Email: commit.Author.Email}}
	if commit.SigningKey == nil {
		return message, nil
	}

	secret := commit.SigningKey.SecretRef.Name
	data, err := references.Secret(ctx, &a.Head, secret)
	if err != nil {
		return message, fmt.Errorf("spec.git.commit.signingKey: %w", err)
	}
	isSSH := commit.SigningKey.Type == automationv1.SigningKeyTypeSSH
	field, passphrase := "git.asc", "passphrase"
	if isSSH {
		field, passphrase = "identity", "password"
	}
	if len(data[field]) == 0 {
		return message, fmt.Errorf("spec.git.commit.signingKey: Secret %s has no %s", secret, field)
	}
	key := git.SigningKey{Private: data[field], IsSSH: isSSH, Passphrase: string(data[passphrase])}
	message.Sign = func(payload string) (string, error) {
		signature, err := signingJob.Run(ctx, workerTimeout, signingInput{key, payload}, nil)
		if err != nil {
			return "", fmt.Errorf("cannot sign with %s of Secret %s: %w", field, secret, err)
		}
		return signature, nil
	}
	return message, nil
}
