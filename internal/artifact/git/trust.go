package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// VerifyMode says which commits must have a good signature.
type VerifyMode string

// The modes.
const (
	VerifyNone VerifyMode = "none"
	VerifyAll  VerifyMode = "all"
	// VerifyFirstParent takes a signed merge as vouching for all that it brings in.
	VerifyFirstParent VerifyMode = "first-parent"
)

// Trust says how weir signs, and whose signatures it takes. GPG keys are those of the keyring.
type Trust struct {
	// SigningKey is a GPG key's ID, or the file of an SSH key.
	SigningKey string
	Mode       VerifyMode
	// AllowedSigners is the file of the SSH keys that are trusted.
	AllowedSigners string
	// From is a commit that is accepted unchecked, with all of its history.
	From string
}

// Verifies reports whether any signature is checked.
func (t Trust) Verifies() bool { return t.Mode != "" && t.Mode != VerifyNone }

// signingEnv is the environment of a command that makes a commit, a tag or a note. The caller must close it.
func (m *Mirror) signingEnv(message Message) *environment {
	env := newEnvironment()
	author, key := cmp.Or(message.Author, message.Committer), m.cache.options.Trust.SigningKey
	env.vars = append(env.vars, "GIT_AUTHOR_NAME="+author.Name, "GIT_AUTHOR_EMAIL="+author.Email,
		"GIT_COMMITTER_NAME="+message.Committer.Name, "GIT_COMMITTER_EMAIL="+message.Committer.Email)
	format := "openpgp"
	if _, err := os.Stat(key); err == nil {
		format = "ssh"
		if usable, err := env.usableKey(key, m.store.dir); err == nil { // Otherwise git says what is wrong with the key.
			key = usable
		}
	}
	env.config("gpg.format", format)
	env.config("user.signingKey", key)
	return env
}

// checkOwnSignature refuses a commit of weir's own that weir would not sync.
// Such a commit must never be pushed, since it would stop all later syncs.
func (m *Mirror) checkOwnSignature(ctx context.Context, commit string) error {
	if !m.cache.options.Trust.Verifies() {
		return nil
	}
	bad, err := m.firstUnsigned(ctx, []string{commit})
	if bad != nil {
		return errors.New("weir does not trust its own --git-signing-key: " +
			"add it to --git-allowed-signers or --git-gpg-key-import")
	}
	return err
}

func (m *Mirror) verifyingEnv() *environment {
	env := newEnvironment()
	env.config("gpg.ssh.allowedSignersFile", cmp.Or(m.cache.options.Trust.AllowedSigners, os.DevNull))
	env.config("log.showSignature", "false")
	return env
}

// UnverifiedError names the first commit that has no good signature.
type UnverifiedError struct {
	Commit, Key string
	// Verified is the newest commit before it that may be synced. It is empty if there is none.
	Verified string

	// code is git's %G? for the commit.
	code string
}

// signatureFaults explain the codes of git's %G?.
var signatureFaults = map[string]string{
	"N": "is not signed",
	"B": "has a bad signature",
	"U": "is signed by a key that is not trusted",
	"X": "has a signature that has expired",
	"Y": "is signed by a key that has expired",
	"R": "is signed by a key that is revoked",
	"E": "is signed by a key that weir does not have",
}

func (e *UnverifiedError) Error() string {
	text := fmt.Sprintf("commit %.7s %s", e.Commit, cmp.Or(signatureFaults[e.code], "has no good signature"))
	if e.Key != "" {
		text += " (" + e.Key + ")"
	}
	if e.Verified == "" {
		return text + ", so nothing is synced"
	}
	return text + fmt.Sprintf(", so nothing after %.7s is synced", e.Verified)
}

// Verify checks the commits that head has and none of the bases do, oldest first. If one fails, the error is an
// UnverifiedError, with the newest commit on head's first-parent line that has only good commits before it.
func (m *Mirror) Verify(ctx context.Context, head string, bases ...string) error {
	trust := m.cache.options.Trust
	excluded := append(excluding(bases...), excluding(trust.From)...)
	list := func(options ...string) ([]string, error) {
		args := slices.Concat([]string{"rev-list", "--ignore-missing", "--topo-order", "--reverse", head}, options, excluded)
		listing, err := m.run(ctx, newEnvironment(), args...)
		return strings.Fields(listing), err
	}
	firstParents, err := list("--first-parent")
	commits := firstParents
	if trust.Mode == VerifyAll && err == nil {
		commits, err = list()
	}
	if err != nil {
		return err
	}
	if len(commits) == 0 {
		return m.verifyBase(ctx, head)
	}
	bad, err := m.firstUnsigned(ctx, commits)
	if bad == nil {
		return err
	}
	for _, commit := range commits[:slices.Index(commits, bad.Commit)] {
		if slices.Contains(firstParents, commit) {
			bad.Verified = commit
		}
	}
	if bad.Verified == "" {
		bad.Verified = m.verifiedParent(ctx, firstParents[0])
	}
	return bad
}

// verifiedParent returns a commit's first parent if that passes verifyBase, or else "".
func (m *Mirror) verifiedParent(ctx context.Context, commit string) string {
	parent, err := m.Lookup(ctx, commit+"^")
	if err != nil || m.verifyBase(ctx, parent.ID) != nil {
		return ""
	}
	return parent.ID
}

// verifyBase checks one commit, and not its history. Even a commit that has been synced is checked, since that may
// have been before signatures were required.
func (m *Mirror) verifyBase(ctx context.Context, commit string) error {
	if from := m.cache.options.Trust.From; from != "" && strings.HasPrefix(commit, strings.ToLower(from)) {
		return nil
	}
	bad, err := m.firstUnsigned(ctx, []string{commit})
	if bad != nil {
		return bad
	}
	return err
}

func (m *Mirror) firstUnsigned(ctx context.Context, commits []string) (*UnverifiedError, error) {
	const atOnce = 50 // Each commit takes a run of gpg, and one timeout covers the whole batch.
	for some := range slices.Chunk(commits, atOnce) {
		args := append([]string{"log", "--no-walk=unsorted", "--format=%H %G? %GK"}, some...)
		listing, err := m.run(ctx, m.verifyingEnv(), args...)
		if err != nil {
			return nil, err
		}
		lines := strings.Split(listing, "\n")
		for i, commit := range some {
			// A line that is short or missing gives empty fields, and so counts as unsigned.
			fields := append(strings.Fields(lines[min(i, len(lines)-1)]), "", "", "")
			id, code, key := fields[0], fields[1], fields[2]
			if id != commit || code != "G" {
				return &UnverifiedError{Commit: commit, Key: key, code: code}, nil
			}
		}
	}
	return nil, nil
}
