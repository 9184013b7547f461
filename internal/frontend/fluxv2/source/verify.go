package source

import (
	"cmp"
	"context"
	"fmt"
	"regexp"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/weir-gitops/weir/internal/artifact/cosign"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
)

// chartVerification gives a HelmChart's spec.verify as an OCIRepository's, which has one more field. Nil stays nil.
func chartVerification(verify *sourcev1.HelmChartVerification) *sourcev1.OCIRepositoryVerification {
	if verify == nil {
		return nil
	}
	return &sourcev1.OCIRepositoryVerification{
		Provider: verify.Provider, SecretRef: verify.SecretRef, MatchOIDCIdentity: verify.MatchOIDCIdentity,
	}
}

// checkVerification refuses all providers but Cosign, which is the default, and bad patterns. It may be given nil.
func checkVerification(verify *sourcev1.OCIRepositoryVerification) *toolkit.Failure {
	switch {
	case verify == nil:
		return nil
	case verify.Provider != "cosign" && verify.Provider != "":
		return toolkit.Unsupported("spec.verify.provider: " + verify.Provider + ", so nothing is fetched")
	}
	if _, err := identitiesOf(verify); err != nil {
		return toolkit.Stall(sourcev1.VerificationError, err)
	}
	return nil
}

// identitiesOf parses spec.verify.matchOIDCIdentity. As in Flux, that is ignored if the spec names a Secret with keys.
func identitiesOf(verify *sourcev1.OCIRepositoryVerification) (identities []cosign.Identity, err error) {
	if verify.SecretRef != nil {
		return nil, nil
	}
	for i, match := range verify.MatchOIDCIdentity {
		issuer, err := regexp.Compile(match.Issuer)
		if err != nil {
			return nil, fmt.Errorf("spec.verify.matchOIDCIdentity[%d].issuer: %w", i, err)
		}
		subject, err := regexp.Compile(match.Subject)
		if err != nil {
			return nil, fmt.Errorf("spec.verify.matchOIDCIdentity[%d].subject: %w", i, err)
		}
		identities = append(identities, cosign.Identity{Issuer: issuer, Subject: subject})
	}
	return identities, nil
}

// verifier checks signatures as a spec.verify asks.
type verifier struct {
	spec *sourcev1.OCIRepositoryVerification
	// secret has the keys, or else the trusted root, if the spec names either.
	secret map[string][]byte
	roots  *cosign.RootCache
}

// verifierOf reads the Secret of a spec.verify, and returns its verifier. It returns nil for a nil spec.
func (s *Sources) verifierOf(
	ctx context.Context, from *toolkit.Head, spec *sourcev1.OCIRepositoryVerification,
) (*verifier, error) {
	if spec == nil {
		return nil, nil
	}
	secret, err := s.secret(ctx, from, cmp.Or(spec.SecretRef, spec.TrustedRootSecretRef))
	if err != nil {
		return nil, toolkit.Fail(sourcev1.VerificationError, err)
	}
	return &verifier{spec: spec, secret: secret, roots: s.roots}, nil
}

// stamp changes with the Secret. The verifier may be nil.
func (v *verifier) stamp() string {
	if v == nil {
		return ""
	}
	return fmt.Sprint(v.secret)
}

// verify checks an artifact's signature. Its error names the artifact by the label, such as "version 1.2.3".
func (v *verifier) verify(ctx context.Context, label string, artifact name.Digest, options []remote.Option) error {
	policy, err := v.policy(ctx)
	if err != nil {
		return toolkit.Fail(sourcev1.VerificationError, fmt.Errorf("%s cannot be verified: %w", label, err))
	}
	if err := cosign.Verify(artifact, policy, options); err != nil {
		return toolkit.Fail(sourcev1.VerificationError, fmt.Errorf("%s %w", label, err))
	}
	return nil
}

func (v *verifier) policy(ctx context.Context) (cosign.Policy, error) {
	if v.spec.SecretRef != nil {
		return cosign.ParseKeys(v.secret)
	}
	identities, err := identitiesOf(v.spec)
	if err != nil {
		return nil, err
	}
	keyless := cosign.Keyless{Identities: identities}
	if v.spec.TrustedRootSecretRef != nil {
		keyless.Root, err = cosign.ParseRoot(v.secret)
	} else {
		keyless.Root, err = v.roots.Get(ctx)
	}
	return keyless, err
}
