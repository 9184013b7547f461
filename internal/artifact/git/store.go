package git

import (
	"context"
	"crypto/sha256"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// store is the directory of a mirror, which the logins to one repo share.
type store struct {
	dir   string
	trees treeCache
	spans spanCache
	// damaged is set when a read finds an object missing or corrupt.
	damaged atomic.Bool

	// fetching is held during a fetch, and guards logins.
	fetching sync.Mutex
	// logins are digests of the last logins that the server accepted, the newest first.
	logins [][sha256.Size]byte
}

func (m *Mirror) loginDigest() [sha256.Size]byte {
	return sha256.Sum256([]byte(m.remote.user + "\n" + m.remote.password))
}

// checkLogin asks the server whether a login may read the repo, unless it has said so before.
// Otherwise any password would get a commit that another login has fetched.
func (m *Mirror) checkLogin(ctx context.Context) error {
	if !m.remote.ownLogin || slices.Contains(m.store.logins, m.loginDigest()) {
		return nil
	}
	if _, err := m.runRemote(ctx, "ls-remote", "--", m.remote.address, "HEAD"); err != nil {
		return err
	}
	const maxLogins = 100
	m.store.logins = slices.Insert(m.store.logins[:min(len(m.store.logins), maxLogins-1)], 0, m.loginDigest())
	return nil
}

// prepare makes sure that there is a repo to fetch into, and marks it as in use.
func (m *Mirror) prepare(ctx context.Context) error {
	_, err := os.Stat(filepath.Join(m.store.dir, "HEAD"))
	if damaged := m.store.damaged.Swap(false); damaged || err != nil {
		return m.create(ctx, "sha1")
	}
	_ = os.Chtimes(m.store.dir, time.Time{}, time.Now()) // at worst, it is evicted and fetched again
	return nil
}

// create replaces the mirror with an empty one, whose objects are named by the given hash.
func (m *Mirror) create(ctx context.Context, hash string) error {
	if err := os.RemoveAll(m.store.dir); err != nil {
		return err
	}
	if err := os.MkdirAll(m.store.dir, 0o700); err != nil {
		return err
	}
	_, err := m.run(ctx, newEnvironment(), "init", "--quiet", "--bare", "--template=", "--object-format="+hash)
	return err
}

// switchHash starts again with the other of git's two hashes, since git cannot fetch from one into the other.
func (m *Mirror) switchHash(ctx context.Context) error {
	current, err := m.run(ctx, newEnvironment(), "rev-parse", "--show-object-format")
	if err != nil {
		return err
	}
	if strings.TrimSpace(current) == "sha1" {
		return m.create(ctx, "sha256")
	}
	return m.create(ctx, "sha1")
}

// hashOf names the hash that made a full ID.
func hashOf(id string) string {
	if len(id) == 2*sha256.Size {
		return "sha256"
	}
	return "sha1"
}

// cleanUpAfter frees the disk space that a failed fetch has taken, which git would keep for weeks.
// Whatever cannot be removed now is tried again after the next failure.
func (m *Mirror) cleanUpAfter(ctx context.Context, failure error) {
	if lacksRef(failure) {
		return // nothing was sent
	}
	objects := filepath.Join(m.store.dir, "objects")
	halfWritten, _ := fs.Glob(os.DirFS(objects), "*/tmp_*") // the pattern is valid
	for _, file := range halfWritten {
		_ = os.Remove(filepath.Join(objects, file))
	}
	// The objects that arrived whole have no ref. Nor have the commits that a force-push dropped,
	// which a pin may want, so they go only when the disk is full.
	if isOutOfRoom(failure) {
		_, _ = m.run(ctx, newEnvironment(), "prune", "--expire=now")
	}
}
