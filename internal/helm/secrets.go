package helm

import (
	"slices"

	"github.com/weir-gitops/weir/internal/redact"
)

// knownSecrets are the secret values that a message about a release may still quote. Older ones are forgotten, so that
// a Secret which is rotated every hour does not make the list grow.
type knownSecrets struct {
	// gathered are those of the last inputs, and tried those of the last install or upgrade.
	gathered, tried redact.Secrets
	// released are those of the deployed revision, and replaced those of the one before, whose pods may still run.
	released, replaced redact.Secrets
}

// release notes that the last inputs are those of the deployed revision.
func (k *knownSecrets) release() {
	if !slices.Equal(k.released, k.gathered) {
		k.replaced, k.released = k.released, k.gathered
	}
}

// gather notes the secrets of some inputs. Those of a source that could not be read stay in the other lists.
func (k *knownSecrets) gather(secrets redact.Secrets) { k.gathered = distinct(secrets) }

func (k *knownSecrets) all() redact.Secrets {
	return distinct(slices.Concat(k.gathered, k.tried, k.released, k.replaced))
}

func distinct(secrets redact.Secrets) redact.Secrets {
	return slices.Compact(slices.Sorted(slices.Values(secrets)))
}
