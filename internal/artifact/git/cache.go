package git

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"time"
)

// Options say how to reach repos, and where to keep their mirrors.
type Options struct {
	// Dir keeps mirrors between runs, for one process at a time. If it is empty, they go in a temporary directory.
	Dir string
	// Credential names the owner of Auth. Caches that share Dir share no mirror unless they have the same one.
	Credential string
	Timeout    time.Duration
	Auth       Auth
	Trust      Trust
	// Home is the source's own repo, if it has one. Its HTTP credentials go to
	// its host only, and only a local repo may lead to other local repos.
	Home *Remote
}

// Cache holds the mirrors of a source's repo, and of the submodules and remote
// bases that it leads to. Everything in it can be fetched again.
type Cache struct {
	options Options
	// checkPush is the function given to FencePushes, or nil.
	checkPush atomic.Pointer[func() error]

	mu      sync.Mutex
	tempDir string
	stores  map[string]*store
	bases   map[string]*base
}

// base is the outcome of the last fetch of a remote base.
type base struct {
	mirror *Mirror
	commit string
	err    error
}

// NewCache makes a cache, which touches the disk only once it is used.
func NewCache(options Options) *Cache {
	return &Cache{
		options: options,
		stores:  map[string]*store{},
		bases:   map[string]*base{},
	}
}

// FencePushes has check called before each push. If it returns an error, the push does not start.
func (c *Cache) FencePushes(check func() error) { c.checkPush.Store(&check) }

func (c *Cache) mayPush() error {
	if check := c.checkPush.Load(); check != nil {
		return (*check)()
	}
	return nil
}

// Close removes the cache if it is a temporary one.
func (c *Cache) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tempDir != "" {
		_ = os.RemoveAll(c.tempDir) // at worst, the system clears it
	}
}

// Home returns the mirror of the source's own repo.
func (c *Cache) Home() (*Mirror, error) { return c.mirror(*c.options.Home, "") }

// Other returns the mirror of another repo. A user and password, if given, are the only HTTP credentials that it has.
// All logins to a repo share one directory, so that a password can rotate.
func (c *Cache) Other(remote Remote, user, password string) (*Mirror, error) {
	if user+password == "" {
		return c.mirror(remote, "other")
	}
	remote.user, remote.password, remote.ownLogin = user, password, true
	return c.mirror(remote, "other with a login")
}

// mirror returns the mirror of a remote for one use, such as "base". Each use has a directory of its own.
// A remote on the home repo's host inherits that repo's HTTP credentials, unless it has its own.
func (c *Cache) mirror(remote Remote, use string) (*Mirror, error) {
	home := c.options.Home
	if remote.local() && (home != nil && !home.local() || c.options.Auth.Login != nil) {
		return nil, fmt.Errorf("%s is on weir's own disk, which a remote repo may not refer to", remote)
	}
	auth := c.options.Auth
	if home == nil || remote.ownLogin || !remote.sameSite(*home) {
		auth.TokenFile = ""
	} else if remote.user == "" && remote.password == "" {
		remote.user, remote.password = home.user, home.password
	}

	shared, err := c.store(c.storeName(remote, use))
	if err != nil {
		return nil, fmt.Errorf("cannot make a directory for git mirrors (see --cache-dir): %w", err)
	}
	return &Mirror{store: shared, cache: c, remote: remote, auth: auth, timeout: c.options.Timeout}, nil
}

func (c *Cache) storeName(remote Remote, use string) string {
	if c.options.Credential != "" {
		use += "\n" + c.options.Credential
	}
	return fmt.Sprintf("%.12x", sha256.Sum256([]byte(remote.address+"\n"+use)))
}

func (c *Cache) store(name string) (*store, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.stores[name]; s != nil {
		return s, nil
	}
	dir, err := c.dir()
	if err != nil {
		return nil, err
	}
	s := &store{dir: filepath.Join(dir, name)}
	if _, err := os.Stat(s.dir); err != nil {
		c.evictUnused(dir)
	}
	c.stores[name] = s
	return s, nil
}

var storeNames = regexp.MustCompile(`^[0-9a-f]{24}$`)

// evictUnused removes the mirrors of other repos that nothing has fetched for a week. It runs
// when a mirror is added, which is how the cache grows. The caller holds mu.
func (c *Cache) evictUnused(dir string) {
	const maxIdle = 7 * 24 * time.Hour
	entries, _ := os.ReadDir(dir) // the fetch that follows reports a directory that cannot be used
	for _, entry := range entries {
		name := entry.Name()
		isHome := c.options.Home != nil && name == c.storeName(*c.options.Home, "")
		info, err := entry.Info()
		if err == nil && !isHome && storeNames.MatchString(name) && time.Since(info.ModTime()) > maxIdle {
			_ = os.RemoveAll(filepath.Join(dir, name)) // the next eviction tries again
			delete(c.stores, name)
		}
	}
}

func (c *Cache) dir() (dir string, err error) {
	if c.options.Dir != "" {
		dir, err = filepath.Abs(filepath.Join(c.options.Dir, "git"))
		if err != nil {
			return "", err
		}
		return dir, os.MkdirAll(dir, 0o700)
	}
	if c.tempDir == "" {
		c.tempDir, err = os.MkdirTemp("", "weir-git-")
	}
	return c.tempDir, err
}

// Expire makes the next use of each remote base fetch it again.
func (c *Cache) Expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.bases)
}

// Base opens another repo at a branch, tag or commit; at its HEAD if name is empty.
func (c *Cache) Base(ctx context.Context, address, name string) (*CommitSnapshot, error) {
	key := address + "\n" + name
	c.mu.Lock()
	b := c.bases[key]
	c.mu.Unlock()
	if b == nil {
		b = &base{}
		b.mirror, b.commit, b.err = c.fetchBase(ctx, address, name)
		if ctx.Err() == nil { // One caller's cancellation says nothing about the remote.
			c.mu.Lock()
			c.bases[key] = b
			c.mu.Unlock()
		}
	}
	if b.err != nil {
		return nil, b.err
	}
	return b.mirror.Snapshot(ctx, b.commit), nil
}

func (c *Cache) fetchBase(ctx context.Context, address, name string) (*Mirror, string, error) {
	remote, ref, err := parseBase(address, name)
	if err != nil {
		return nil, "", err
	}
	mirror, err := c.mirror(remote, "base")
	if err != nil {
		return nil, "", err
	}
	commit, err := mirror.Fetch(ctx, ref)
	return mirror, commit.ID, err
}

func parseBase(address, name string) (Remote, Ref, error) {
	remote, err := ParseRemote(address)
	if err != nil {
		return Remote{}, Ref{}, err
	}
	ref := Named(name)
	return remote, ref, ref.Check()
}

// Timeout is how long one fetch may take.
func (c *Cache) Timeout() time.Duration { return c.options.Timeout }

// Dir returns the cache's directory. Others may keep files in it until the cache is closed.
func (c *Cache) Dir() (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.dir()
}
