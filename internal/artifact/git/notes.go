package git

import (
	"context"
	"strings"
)

// AddNote puts a note on a commit, on top of the notes that the remote has. Calls must not overlap.
func (m *Mirror) AddNote(ctx context.Context, notes, commit string, message Message) (err error) {
	const attempts = 3
	ref, env := "refs/notes/"+notes, m.signingEnv(message)
	defer env.close()
	for range attempts { // Another cluster may push its own note between the fetch and the push.
		_, err = m.fetchUnlocked(ctx, ref)
		if err == nil {
			_, err = m.runWithInput(ctx, env, message.Text, "notes", "--ref="+ref, "add", "--force", "--file=-", commit)
		}
		if err != nil {
			return err
		}
		err = m.push(ctx, ref+":"+ref, "--no-force")
		if err == nil {
			break
		}
	}
	return err
}

// FindNote gives a note that holds a text, and its commit. Calls must not overlap with each other, or with AddNote.
func (m *Mirror) FindNote(ctx context.Context, notes, text string) (commit, note string, err error) {
	ref := "refs/notes/" + notes
	if found, err := m.fetchUnlocked(ctx, ref); !found {
		return "", "", err
	}
	listing, err := m.run(ctx, newEnvironment(), "grep", "--null", "--fixed-strings", "--no-line-number", "--no-color",
		"-e", text, ref)
	if exitedWithOne(err) {
		return "", "", nil
	}
	file, note, _ := strings.Cut(strings.TrimPrefix(listing, ref+":"), "\x00")
	note, _, _ = strings.Cut(note, "\n")
	// A note's file is named after its commit, and git may split that name into directories.
	return strings.ReplaceAll(file, "/", ""), note, err
}
