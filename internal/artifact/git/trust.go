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
	// From is a commit whose history is taken as it is.
	From string
}

// Verifies reports whether any signature is checked.
func (t Trust) Verifies() bool { return t.Mode != "" && t.Mode != VerifyNone }

// signing is the environment of a command that makes a commit or a tag.
func (m *Mirror) signing(message Message) *environment {
	env, author, key := newEnvironment(), cmp.Or(message.Author, message.Committer), m.cache.options.Trust.SigningKey
	env.vars = append(env.vars, "GIT_AUTHOR_NAME="+author.Name, "GIT_AUTHOR_EMAIL="+author.Email,
		"GIT_COMMITTER_NAME="+message.Committer.Name, "GIT_COMMITTER_EMAIL="+message.Committer.Email)
	format := "openpgp"
	if _, err := os.Stat(key); err == nil {
		format = "ssh"
		if usable, err := env.usableKey(key, m.store.dir); err == nil { // or else git says what is wrong with it
			key = usable
		}
	}
	env.config("gpg.format", format)
	env.config("user.signingKey", key)
	return env
}

// checkSigned takes the outcome of making a commit.
// One that weir would not sync must never be pushed, since it would stop all later syncs.
func (m *Mirror) checkSigned(ctx context.Context, commit string, err error) error {
	trust := m.cache.options.Trust
	if err != nil && trust.SigningKey != "" {
		return fmt.Errorf("cannot sign with --git-signing-key, which must be a key of the GPG keyring or the file of an SSH key: %w", err)
	} else if err != nil || !trust.Verifies() {
		return err
	}
	bad, err := m.firstUnsigned(ctx, []string{commit})
	if bad != nil {
		return errors.New("weir does not trust its own --git-signing-key: add it to --git-allowed-signers or --git-gpg-key-import")
	}
	return err
}

func (m *Mirror) verifying() *environment {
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

	code string
}

func (e *UnverifiedError) Error() string {
	why := map[string]string{
		"N": "is not signed", "B": "has a bad signature", "U": "is signed by a key that is not trusted",
		"X": "has a signature that has expired",
		"Y": "is signed by a key that has expired", "R": "is signed by a key that is revoked",
		"E": "is signed by a key that weir does not have",
	}[e.code]
	text := fmt.Sprintf("commit %.7s %s", e.Commit, cmp.Or(why, "has no good signature"))
	if e.Key != "" {
		text += " (" + e.Key + ")"
	}
	if e.Verified == "" {
		return text + ", so nothing is synced"
	}
	return text + fmt.Sprintf(", so nothing after %.7s is synced", e.Verified)
}

// Verify checks the commits that head has and none of the bases do, from the oldest on. If one
// fails, the error gives the newest commit of head's own line that has only good ones before it.
func (m *Mirror) Verify(ctx context.Context, head string, bases ...string) error {
	trust, not := m.cache.options.Trust, excluding(bases...)
	list := func(options ...string) ([]string, error) {
		listing, err := m.run(ctx, newEnvironment(),
			slices.Concat([]string{"rev-list", "--ignore-missing", "--topo-order", "--reverse", head}, options, not,
				excluding(trust.From))...)
		return strings.Fields(listing), err
	}
	line, err := list("--first-parent")
	commits := line
	if trust.Mode == VerifyAll && err == nil {
		commits, err = list()
	}
	if err != nil {
		return err
	} else if len(commits) == 0 {
		return m.verifyBase(ctx, head)
	}
	bad, err := m.firstUnsigned(ctx, commits)
	if bad == nil {
		return err
	}
	for _, commit := range commits[:slices.Index(commits, bad.Commit)] {
		if slices.Contains(line, commit) {
			bad.Verified = commit
		}
	}
	if base, err := m.Lookup(ctx, line[0]+"^"); bad.Verified == "" && err == nil && m.verifyBase(ctx, base.ID) == nil {
		bad.Verified = base.ID
	}
	return bad
}

// verifyBase checks a commit whose history is not in question. It may have been synced before signatures were asked for.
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
	const atOnce = 50 // each takes a run of gpg, and the timeout is for them all
	for some := range slices.Chunk(commits, atOnce) {
		listing, err := m.run(ctx, m.verifying(),
			append([]string{"log", "--no-walk=unsorted", "--format=%H %G? %GK"}, some...)...)
		if err != nil {
			return nil, err
		}
		lines := strings.Split(listing, "\n")
		for i, commit := range some {
			fields := append(strings.Fields(lines[min(i, len(lines)-1)]), "", "", "")
			if fields[0] != commit || fields[1] != "G" {
				return &UnverifiedError{Commit: commit, Key: fields[2], code: fields[1]}, nil
			}
		}
	}
	return nil, nil
}
