package render

import (
	"maps"
	"sync"
	"weak"

	"github.com/weir-gitops/weir/internal/artifact/git"
)

// Cache is one way of reading one source: its options, and the mirrors that remote bases come from. The apps that
// share it render each unit once, and hold its objects once. Apps with other keys or credentials must not share it.
type Cache struct {
	options Options
	mirrors *git.Cache

	mu sync.Mutex
	// units has the last build of each path, for as long as some renderer keeps that.
	units map[string]weak.Pointer[unit]
	// sweepAt is the size at which the units that none keeps are next removed.
	sweepAt int
}

// NewCache makes an empty cache.
func NewCache(mirrors *git.Cache, options Options) *Cache {
	return &Cache{options: options, mirrors: mirrors, units: map[string]weak.Pointer[unit]{}}
}

// Options are those that the cache was made with.
func (c *Cache) Options() Options { return c.options }

// With makes an empty cache that reads in another way, and has the same mirrors.
func (c *Cache) With(options Options) *Cache { return NewCache(c.mirrors, options) }

// Expire makes the next render look again at the remote bases that follow a branch.
func (c *Cache) Expire() { c.mirrors.Expire() }

// NewRenderer makes the renderer of one app.
func (c *Cache) NewRenderer() *Renderer {
	return &Renderer{cache: c, options: c.options, remotes: newRemotes(c.mirrors, c.options.Preview), publishes: true}
}

// Capabilities say what a renderer may do besides reading files.
type Capabilities struct{ Generate, Decrypt bool }

// NewSideRenderer makes a renderer for other commits or paths than the app's own. It uses the cache, and adds nothing
// to it.
func (c *Cache) NewSideRenderer(powers Capabilities) *Renderer {
	r := &Renderer{cache: c, options: c.options, remotes: newRemotes(c.mirrors, c.options.Preview)}
	if !powers.Generate {
		r.options.Generator = nil
	}
	if !powers.Decrypt {
		r.options.Decrypt = nil
	}
	return r
}

// get gives a build of a path, which may be of other content, or nil.
func (c *Cache) get(path string) *unit {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.units[path].Value()
}

// put shares a build, unless an app may want to make it again with the same inputs.
func (c *Cache) put(path string, u *unit) {
	if u.retry || u.overLimit || !u.generated.IsZero() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.units[path] = weak.Make(u)
	if len(c.units) > c.sweepAt {
		maps.DeleteFunc(c.units, func(_ string, u weak.Pointer[unit]) bool { return u.Value() == nil })
		c.sweepAt = 2 * len(c.units)
	}
}
