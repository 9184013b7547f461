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

	// mu guards record and changed while Describe runs its requests in parallel.
	mu      sync.Mutex
	record  *record
	changed bool
	// asked has the names that this scan has asked the registry about.
	asked   map[string]bool
	configs singleflight.Group
}

// Tags implements image.Catalog.
func (c *catalog) Tags() []string { return c.tags }

// Describe implements image.Catalog. What it learns before a failure is kept for the next scan.
func (c *catalog) Describe(ctx context.Context, names []string, fresh bool) (infos []image.Info, err error) {
	if c.record == nil {
		c.record, err = c.cache.open(ctx, c.session.repo.Name())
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
			// A name that was not checked must be asked about again, or the next call would get no data and no error.
			c.asked[name] = c.record.Names[name].Checked == c.now.Unix()
		}
		return nil, c.session.explain(err).hinted()
	}
	for _, name := range names {
		infos = append(infos, c.info(name))
	}
	return infos, nil
}

// forgetAfter is how long the cache keeps a digest, or a deleted tag, that nothing asks about.
const forgetAfter = 60 * 24 * time.Hour

// due reports whether the registry must be asked about a name, and if so, marks the name as asked.
func (c *catalog) due(name string, fresh bool) bool {
	p, known := c.record.Names[name]
	if c.asked[name] || !c.listed(name) {
		// A deleted tag is remembered for as long as it is asked about.
		if known && c.now.Sub(time.Unix(p.Checked, 0)) > forgetAfter/2 {
			p.Checked, p.Missing = c.now.Unix(), true
			c.record.Names[name], c.changed = p, true
		}
		return false
	}
	c.asked[name] = !known || fresh || c.now.Sub(time.Unix(p.Checked, 0)) > c.ttl(name, p)
	return c.asked[name]
}

func (c *catalog) listed(name string) bool {
	_, found := slices.BinarySearch(c.tags, name)
	return found || image.IsDigest(name)
}

// ttl is how long a name is taken to keep its digest. Few tags ever move, and old ones hardly at all, so it grows with
// the image's age. It is zero for a name that has lately moved or gone missing.
func (c *catalog) ttl(name string, p target) time.Duration {
	const least, most = time.Hour, 7 * 24 * time.Hour
	since := p.Seen
	if built := c.record.Images[p.Digest].Built; built != 0 {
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

// check asks the registry where a name points, and updates the record.
func (c *catalog) check(ctx context.Context, name string) (err error) {
	c.mu.Lock()
	p, known := c.record.Names[name]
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
		p.Moved = p.Digest != ""
		p.Digest, p.Seen = digest, p.Checked
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.record.Names[name], c.changed = p, true
	return nil
}

func (c *catalog) info(name string) image.Info {
	p := c.record.Names[name]
	f := c.record.Images[p.Digest]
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

// close saves the record, without the tags that were deleted long ago and the images that only they pointed to.
func (c *catalog) close() {
	if c.record == nil {
		return
	}
	defer c.record.release()
	if !c.changed {
		return
	}
	maps.DeleteFunc(c.record.Names, func(name string, p target) bool {
		return (!c.listed(name) || image.IsDigest(name)) && c.now.Sub(time.Unix(p.Checked, 0)) > forgetAfter
	})
	used := map[string]bool{}
	for _, p := range c.record.Names {
		for digest := p.Digest; digest != "" && !used[digest]; digest = c.record.Images[digest].From {
			used[digest] = true
		}
	}
	maps.DeleteFunc(c.record.Images, func(digest string, _ facts) bool { return !used[digest] })
	c.cache.save(c.record)
}
