package git

import (
	"context"
	"strings"
)

// fetchAside fetches one ref with no wait for the fetch of the syncs. It reports whether the remote has it.
func (m *Mirror) fetchAside(ctx context.Context, ref string) (bool, error) {
	err := m.fetchRefs(ctx, "+"+ref+":"+ref)
	if lacksRef(err) {
		_, err = m.run(ctx, newEnvironment(), "update-ref", "-d", ref)
		return false, err
	}
	return err == nil, err
}

// Tag is where a tag of the remote points.
type Tag struct {
	Commit string
	// Verified is set if the tag itself has a good signature.
	Verified bool

	// object is the ID that the ref holds: that of an annotated tag, or else of the commit.
	object string
}

// FetchTag gives the zero Tag if there is none. The mirror must have been fetched.
func (m *Mirror) FetchTag(ctx context.Context, name string) (Tag, error) {
	ref := "refs/tags/" + name
	if found, err := m.fetchAside(ctx, ref); !found {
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
	env := m.verifying()
	env.config("gpg.minTrustLevel", "marginal") // as for a commit
	_, unverified := m.run(ctx, env, "verify-tag", ref)
	tag.Verified = unverified == nil
	return tag, nil
}

// MoveTag makes an annotated tag, signed if weir signs, and pushes it only if the remote still has the tag
// that FetchTag gave. A push that is slow to arrive therefore cannot undo that of the next leader.
func (m *Mirror) MoveTag(ctx context.Context, name string, from Tag, commit string, message Message) error {
	env, kind := m.signing(message), "--no-sign"
	defer env.close()
	if m.cache.options.Trust.SigningKey != "" {
		kind = "--sign"
	}
	_, err := m.feed(ctx, env, message.Text+"\n", "tag", "--force", "--annotate", kind, "--file=-", "--", name, commit)
	if err != nil {
		return err
	}
	ref := "refs/tags/" + name
	return m.push(ctx, ref+":"+ref, "--force-with-lease="+ref+":"+from.object)
}

// AddNote puts a note on a commit, on top of the notes that the remote has. Calls must not overlap.
func (m *Mirror) AddNote(ctx context.Context, notes, commit string, message Message) (err error) {
	const attempts = 3
	ref, env := "refs/notes/"+notes, m.signing(message)
	defer env.close()
	for range attempts { // another cluster may push its own in between
		_, err = m.fetchAside(ctx, ref)
		if err == nil {
			_, err = m.feed(ctx, env, message.Text, "notes", "--ref="+ref, "add", "--force", "--file=-", commit)
		}
		if err != nil {
			return err
		}
		if err = m.push(ctx, ref+":"+ref, "--no-force"); err == nil {
			break
		}
	}
	return err
}

// FindNote gives a note that holds a text, and its commit. Calls must not overlap with each other, or with AddNote.
func (m *Mirror) FindNote(ctx context.Context, notes, text string) (commit, note string, err error) {
	ref := "refs/notes/" + notes
	if found, err := m.fetchAside(ctx, ref); !found {
		return "", "", err
	}
	listing, err := m.run(ctx, newEnvironment(), "grep", "--null", "--fixed-strings", "--no-line-number", "--no-color",
		"-e", text, ref)
	if saidNo(err) {
		return "", "", nil
	}
	file, note, _ := strings.Cut(strings.TrimPrefix(listing, ref+":"), "\x00")
	note, _, _ = strings.Cut(note, "\n")
	return strings.ReplaceAll(file, "/", ""), note, err
}
