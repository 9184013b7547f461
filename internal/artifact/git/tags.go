package git

import (
	"context"
	"strings"
)

// Tag is where a tag of the remote points.
type Tag struct {
	Commit string
	// Verified is set if the tag itself has a good signature.
	Verified bool

	// object is the ID that the ref holds: that of an annotated tag, or else of the commit.
	object string
}

// FetchTag fetches a tag, and returns the zero Tag if the remote lacks it. The mirror must have been fetched.
func (m *Mirror) FetchTag(ctx context.Context, name string) (Tag, error) {
	ref := "refs/tags/" + name
	if found, err := m.fetchUnlocked(ctx, ref); !found {
		return Tag{}, err
	}
	ids, err := m.run(ctx, newEnvironment(), "rev-parse", ref, ref+"^{commit}")
	if err != nil {
		return Tag{}, err
	}
	var tag Tag
	tag.object, tag.Commit, _ = strings.Cut(strings.TrimSpace(ids), "\n")
	if !m.cache.options.Trust.Verifies() {
		return tag, nil
	}
	env := m.verifyingEnv()
	env.config("gpg.minTrustLevel", "marginal") // This is the trust that a commit's key needs.
	_, err = m.run(ctx, env, "verify-tag", ref)
	tag.Verified = err == nil
	return tag, nil
}

// MoveTag makes an annotated tag, signed if weir signs, and pushes it only if the remote still has the tag
// that FetchTag gave. A push that is slow to arrive therefore cannot undo that of the next leader.
func (m *Mirror) MoveTag(ctx context.Context, name string, from Tag, commit string, message Message) error {
	env, kind := m.signingEnv(message), "--no-sign"
	defer env.close()
	if m.cache.options.Trust.SigningKey != "" {
		kind = "--sign"
	}
	_, err := m.runWithInput(ctx, env, message.Text+"\n", "tag", "--force", "--annotate", kind, "--file=-", "--", name, commit)
	if err != nil {
		return err
	}
	ref := "refs/tags/" + name
	return m.push(ctx, ref+":"+ref, "--force-with-lease="+ref+":"+from.object)
}
