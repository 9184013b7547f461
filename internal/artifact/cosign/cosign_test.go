package cosign

import (
	"io"
	"log"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/weir-gitops/weir/test/testbed/sigstore"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fails wants an error with some text, or for "", none.
func fails(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

func newArtifact(t *testing.T) name.Digest {
	t.Helper()
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	image, err := random.Image(16, 1)
	check(t, err)
	digest, err := image.Digest()
	check(t, err)
	artifact, err := name.NewDigest(server.Listener.Addr().String() + "/shop@" + digest.String())
	check(t, err)
	check(t, remote.Write(artifact, image))
	return artifact
}

const issuer, subject = "https://ci.example.com", "https://example.com/shop/release.yaml@refs/tags/v1"

func identity(issuer, subject string) Identity {
	return Identity{regexp.MustCompile(issuer), regexp.MustCompile(subject)}
}

func rootOf(t *testing.T, s sigstore.Sigstore) *TrustedRoot {
	t.Helper()
	root, err := ParseRoot(map[string][]byte{"trusted_root.json": s.TrustedRoot()})
	check(t, err)
	return root
}

func TestAKeylessSignatureCountsOnlyIfAllOfItHolds(t *testing.T) {
	type signature = sigstore.Signature
	trusted, other := sigstore.New(), sigstore.New()
	policy := Keyless{rootOf(t, trusted), []Identity{
		identity("^https://login.example.com$", "^https://example.com/bank/"),
		identity("^https://ci.example.com$", "^https://example.com/shop/"),
	}}
	const notLogged = "not enough verified log entries"
	for name, c := range map[string]struct {
		change         func(*signature)
		tagged, bundle string
	}{
		"good":          {change: func(*signature) {}},
		"wrong subject": {change: func(s *signature) { s.Subject = "https://example.com/x" }, tagged: `subject "https://example.com/x"`},
		"wrong issuer":  {change: func(s *signature) { s.Issuer = "https://x.example.com" }, tagged: `issuer "https://x.example.com"`},
		"half of each":  {change: func(s *signature) { s.Issuer = "https://login.example.com" }, tagged: "no identity matches"},
		"other root":    {change: func(s *signature) { s.Sigstore = other }, tagged: notLogged},
		"other log":     {change: func(s *signature) { s.Rekor = other.Rekor }, tagged: notLogged},
		"other CA":      {change: func(s *signature) { s.Fulcio = other.Fulcio }, tagged: "failed to verify leaf certificate"},
		"other CT log":  {change: func(s *signature) { s.CTLog = other.CTLog }, tagged: "signed certificate timestamp"},
		"no log entry":  {change: func(s *signature) { s.Unlogged = true }, tagged: "no entry of a transparency log"},
		"expired":       {change: func(s *signature) { s.Delay = 11 * time.Minute }, tagged: "outside certificate validity"},
		"other key":     {func(s *signature) { s.WrongKey = true }, "invalid signature", "failed to verify signature"},
		"other digest": {
			func(s *signature) { s.Digest = "sha256:" + strings.Repeat("a", 64) }, "is of another artifact",
			"does not match any digest",
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, bundle := range []bool{false, true} {
				artifact := newArtifact(t)
				s, want := signature{Sigstore: trusted, Issuer: issuer, Subject: subject, Bundle: bundle}, c.tagged
				if bundle && c.bundle != "" {
					want = c.bundle
				}
				c.change(&s)
				check(t, s.Push(artifact))
				fails(t, Verify(artifact, policy, nil), want)
			}
		})
	}
}

func TestOneGoodSignatureAmongOthersIsEnough(t *testing.T) {
	trusted, artifact := sigstore.New(), newArtifact(t)
	anyone := Keyless{Root: rootOf(t, trusted)}
	fails(t, Verify(artifact, anyone, nil), "is not signed")
	for _, bundle := range []bool{false, true} {
		check(t, sigstore.Signature{Sigstore: sigstore.New(), Issuer: issuer, Subject: subject, Bundle: bundle}.Push(artifact))
	}
	fails(t, Verify(artifact, anyone, nil), "has no good keyless signature")

	check(t, sigstore.Signature{Sigstore: trusted, Issuer: issuer, Subject: subject, Bundle: true}.Push(artifact))
	fails(t, Verify(artifact, anyone, nil), "")
	fails(t, Verify(artifact, Keyless{anyone.Root, []Identity{identity("", "shop")}}, nil), "")
	fails(t, Verify(artifact, Keys{trusted.Rekor.Public()}, nil), "has no good signature by any of the keys")
}
