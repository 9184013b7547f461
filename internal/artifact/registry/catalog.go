package registry

import (
	"cmp"
	"context"
	"hash/crc32"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/weir-gitops/weir/internal/artifact/image"
)

// describers is how many tags of one repository are asked about at once.
const describers = 4

// catalog is one scan of a repository. It opens the cache only if more than the tags is asked for.
type catalog struct {
	session   *session
	tags      []string
	cache     *cache
	useLabels bool
	now       time.Time

	mu      sync.Mutex
	shelf   *shelf
	changed bool
	// asked has the names that this scan has asked the registry about.
	asked   map[string]bool
	configs singleflight.Group
}

// Tags implements image.Catalog.
func (c *catalog) Tags() []string { return c.tags }

// Describe implements image.Catalog. What it learns before a failure is kept for the next scan.
func (c *catalog) Describe(ctx context.Context, names []string, fresh bool) (infos []image.Info, err error) {
	if c.shelf == nil {
		c.shelf, err = c.cache.open(ctx, c.session.repo.Name())
		if err != nil {
			return nil, c.session.explain(err).hinted()
		}
		c.asked = map[string]bool{}
	}
	due := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !c.due(name, fresh) })
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(describers)
	for _, name := range due {
		if ctx.Err() == nil {
			group.Go(func() error { return c.check(ctx, name) })
		}
	}
	interrupted := context.Cause(ctx)
	if err := cmp.Or(group.Wait(), interrupted); err != nil {
		for _, name := range due {
			// Or the next to ask would get nothing, and no error.
			c.asked[name] = c.shelf.Names[name].Checked == c.now.Unix()
		}
		return nil, c.session.explain(err).hinted()
	}
	for _, name := range names {
		infos = append(infos, c.info(name))
	}
	return infos, nil
}

// forgetAfter is for the names that no list of tags has.
const forgetAfter = 60 * 24 * time.Hour

// due notes that the registry is about to be asked.
func (c *catalog) due(name string, fresh bool) bool {
	p, known := c.shelf.Names[name]
	if c.asked[name] || !c.listed(name) {
		// A deleted tag is remembered for as long as it is asked about.
		if known && c.now.Sub(time.Unix(p.Checked, 0)) > forgetAfter/2 {
			p.Checked, p.Missing = c.now.Unix(), true
			c.shelf.Names[name], c.changed = p, true
		}
		return false
	}
	c.asked[name] = !known || fresh || c.now.Sub(time.Unix(p.Checked, 0)) > c.trust(name, p)
	return c.asked[name]
}

func (c *catalog) listed(name string) bool {
	_, found := slices.BinarySearch(c.tags, name)
	return found || image.IsDigest(name)
}

// trust is how long a name is taken to point where it did. Few tags ever move, and old ones hardly at all.
func (c *catalog) trust(name string, p pointer) time.Duration {
	const least, most = time.Hour, 7 * 24 * time.Hour
	since := p.Seen
	if built := c.shelf.Images[p.Digest].Built; built != 0 {
		since = min(since, built)
	}
	age := time.Duration(p.Checked-since) * time.Second
	if (p.Moved || p.Missing) && p.Checked-p.Seen < int64(most.Seconds()) {
		return 0
	}
	// The spread keeps tags that were found together from all falling due together.
	spread := 1 + float64(crc32.ChecksumIEEE([]byte(c.session.repo.Name()+name))%100)/100
	return time.Duration(float64(min(max(age/2, least), most)) * spread)
}

func (c *catalog) check(ctx context.Context, name string) (err error) {
	c.mu.Lock()
	p, known := c.shelf.Names[name]
	c.mu.Unlock()
	digest := name
	if known {
		digest, err = c.session.digest(ctx, name)
	}
	if err == nil {
		digest, err = c.learn(ctx, digest, 0)
	}
	missing := statusOf(err) == http.StatusNotFound
	if err != nil && !missing {
		return err
	}
	p.Missing, p.Checked = missing, c.now.Unix()
	if !known {
		p.Seen = p.Checked
	}
	if !missing && digest != p.Digest {
		p.Digest, p.Moved, p.Seen = digest, p.Digest != "", p.Checked
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shelf.Names[name], c.changed = p, true
	return nil
}

func (c *catalog) info(name string) image.Info {
	p := c.shelf.Names[name]
	f := c.shelf.Images[p.Digest]
	info := image.Info{
		Digest:   p.Digest,
		Seen:     time.Unix(p.Seen, 0),
		Missing:  p.Missing || !c.listed(name),
		Artifact: f.Artifact,
	}
	if c.useLabels {
		f.Built = cmp.Or(f.Labelled, f.Built)
	}
	if f.Built != 0 {
		info.Built = time.Unix(f.Built, 0).UTC()
	}
	return info
}

// close forgets the tags that were deleted long ago, and what only they led to.
func (c *catalog) close() {
	if c.shelf == nil {
		return
	}
	defer c.shelf.release()
	if !c.changed {
		return
	}
	maps.DeleteFunc(c.shelf.Names, func(name string, p pointer) bool {
		return (!c.listed(name) || image.IsDigest(name)) && c.now.Sub(time.Unix(p.Checked, 0)) > forgetAfter
	})
	used := map[string]bool{}
	for _, p := range c.shelf.Names {
		for digest := p.Digest; digest != "" && !used[digest]; digest = c.shelf.Images[digest].From {
			used[digest] = true
		}
	}
	maps.DeleteFunc(c.shelf.Images, func(digest string, _ facts) bool { return !used[digest] })
	c.cache.save(c.shelf)
}
