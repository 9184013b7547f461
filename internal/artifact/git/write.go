package git

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/process"
)

// Person is the author or the committer of a commit.
type Person struct{ Name, Email string }

// Message is all of a commit but its files.
type Message struct {
	Text              string
	Author, Committer Person
	// Sign, if set, gives the armoured signature of a commit, for a key that is not the process's own.
	Sign func(payload string) (string, error)
}

// Commit stores a draft in the mirror, on no branch.
func (m *Mirror) Commit(ctx context.Context, draft *Draft, message Message) (Commit, error) {
	scratch, err := os.MkdirTemp(m.store.dir, "draft-")
	if err != nil {
		return Commit{}, err
	}
	defer func() { _ = os.RemoveAll(scratch) }() // at worst, it goes with the mirror
	index, err := m.storeFiles(ctx, draft, scratch)
	if err != nil {
		return Commit{}, err
	}
	env := newEnvironment()
	env.vars = append(env.vars, "GIT_INDEX_FILE="+filepath.Join(scratch, "index"))
	if _, err := m.run(ctx, env, "read-tree", draft.commit); err != nil {
		return Commit{}, err
	}
	if _, err := m.runWithInput(ctx, env, index, "update-index", "-z", "--index-info"); err != nil {
		return Commit{}, err
	}
	tree, err := m.run(ctx, env, "write-tree")
	if err != nil {
		return Commit{}, err
	}
	return m.commitTree(ctx, strings.TrimSpace(tree), message, draft.commit)
}

// storeFiles stores the changed files byte for byte, whatever .gitattributes says.
// It returns the input with which git update-index puts them in an index.
func (m *Mirror) storeFiles(ctx context.Context, draft *Draft, scratch string) (index string, err error) {
	var paths string
	files := draft.Changed()
	for i, file := range files {
		copied := filepath.Join(scratch, strconv.Itoa(i))
		if err := os.WriteFile(copied, draft.files[file].data, 0o600); err != nil {
			return "", err
		}
		paths += copied + "\n"
	}
	ids, err := m.runWithInput(ctx, newEnvironment(), paths, "hash-object", "-w", "--no-filters", "--stdin-paths")
	for i, id := range strings.Fields(ids) {
		index += string(draft.files[files[i]].mode) + " " + id + "\t" + files[i] + "\x00"
	}
	return index, err
}

func (m *Mirror) commitTree(ctx context.Context, tree string, message Message, parents ...string) (Commit, error) {
	env := m.signingEnv(message)
	defer env.close()
	signs := m.cache.options.Trust.SigningKey != ""
	signFlag := "--no-gpg-sign"
	if signs {
		signFlag = "--gpg-sign"
	}
	args := []string{"commit-tree", signFlag, tree}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	id, err := m.runWithInput(ctx, env, strings.TrimSpace(message.Text)+"\n", args...)
	if err == nil && message.Sign != nil {
		id, err = m.addSignature(ctx, strings.TrimSpace(id), message.Sign)
	}
	if err != nil && signs {
		return Commit{}, fmt.Errorf(
			"cannot sign with --git-signing-key, which must be a key of the GPG keyring or the file of an SSH key: %w", err)
	}
	if err != nil {
		return Commit{}, err
	}
	id = strings.TrimSpace(id)
	if err := m.checkOwnSignature(ctx, id); err != nil {
		return Commit{}, err
	}
	return m.Lookup(ctx, id)
}

// User returns "Name <email>" from the git configuration of whoever runs weir. It leaves out a part that is not set.
func User(ctx context.Context) string {
	setting := func(key string) string {
		// git fails if the key is not set.
		out, _ := process.Command{
			Name: "git config", Args: []string{"git", "config", "--get", key}, Timeout: 5 * time.Second,
		}.Output(ctx)
		return strings.TrimSpace(string(out))
	}
	if email := setting("user.email"); email != "" {
		return strings.TrimSpace(setting("user.name") + " <" + email + ">")
	}
	return setting("user.name")
}
