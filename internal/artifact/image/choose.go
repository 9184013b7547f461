package image

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// Info is what a registry says about a tag or a digest.
type Info struct {
	Digest string
	// Built is zero if the image has no real date.
	Built time.Time
	// Seen is when weir first saw the image under this name.
	Seen time.Time
	// Missing is set if the registry does not have the image. The other fields may still be known from the cache.
	Missing bool
	// Artifact is set if it is not an image that can run, such as a chart.
	Artifact bool
}

// Catalog is one repository, as its registry has just listed it.
type Catalog interface {
	Tags() []string
	// Describe returns an Info for each tag or digest, or fails as a whole. Unless fresh is set, it may answer from
	// the cache.
	Describe(ctx context.Context, names []string, fresh bool) ([]Info, error)
}

// Rule is the policy of one container.
type Rule struct {
	Filter Filter
	MinAge time.Duration
	// RolledBack are images that a new one must be newer than.
	RolledBack []Ref
}

// Running is the image that git has now.
type Running struct {
	Ref
	// Settled is set if the image must once have been in the registry.
	// One that is missing there has then been deleted, and is not still on its way.
	Settled bool
	// Applied is when its workload was last applied. It stands in for the build time of an image that has been deleted.
	Applied time.Time
}

// Verdict says whether a tag is chosen, or why not.
type Verdict string

// The verdicts. A Young tag is newer, but has not reached min-age. A Passed one is not new enough, or ranks below the
// chosen one. An Unusable one is missing, is not an image or has no usable date. An Unmatched one fails the filter.
const (
	Chosen    Verdict = "chosen"
	Current   Verdict = "current"
	Young     Verdict = "young"
	Passed    Verdict = "passed"
	Unusable  Verdict = "unusable"
	Unmatched Verdict = "unmatched"
)

// Candidate is a tag, and why it is or is not chosen.
type Candidate struct {
	Tag     string
	Info    Info
	Verdict Verdict
	Reason  string
}

// Choice is the outcome for one container.
type Choice struct {
	// Next is the image to move to. It is the zero value if the container keeps its image.
	Next Ref
	// Candidates has the newest first, and the unmatched last.
	Candidates []Candidate
	// Stall says why the policy cannot choose any image until someone acts.
	Stall string
}

// Choose finds the newest image that the rule allows, if it is newer than the running one. It fetches
// no more than the rule needs, and makes no choice from partial data.
func Choose(ctx context.Context, catalog Catalog, rule Rule, running Running, now time.Time) (Choice, error) {
	// A tag may have moved since it was cached. Finding that out updates the cache, so the next round sees the new image.
	for {
		c := &chooser{Rule: rule, catalog: catalog, running: running, now: now}
		if err := c.gather(ctx); err != nil {
			return Choice{}, err
		}
		if err := c.walk(ctx); err != nil {
			return Choice{}, err
		}
		moved, err := c.confirm(ctx)
		if err != nil {
			return Choice{}, err
		}
		if !moved {
			c.Candidates = append(c.Candidates, c.unmatched...)
			return c.Choice, nil
		}
	}
}

// chooser makes one Choice by a Rule.
type chooser struct {
	Rule
	Choice
	catalog   Catalog
	running   Running
	now       time.Time
	unmatched []Candidate
	chosen    *Candidate
}

// gather filters the tags, and orders them.
func (c *chooser) gather(ctx context.Context) error {
	var tags []string
	allowed := c.Filter.allowedShape(c.running.Tag, c.catalog.Tags())
	for _, tag := range c.catalog.Tags() {
		if reason := c.Filter.excludes(tag, allowed); reason != "" {
			c.unmatched = append(c.unmatched, Candidate{Tag: tag, Verdict: Unmatched, Reason: reason})
		} else {
			tags = append(tags, tag)
			c.Candidates = append(c.Candidates, Candidate{Tag: tag})
		}
	}
	if len(tags) == 0 {
		c.Stall = fmt.Sprintf("none of its %d tags matches %s", len(c.unmatched), c.Filter)
	}
	if c.Filter.byTime() {
		return c.orderByTime(ctx, tags)
	}
	ranks := make(map[string]rank, len(tags))
	for _, tag := range tags {
		ranks[tag] = c.Filter.rank(tag)
	}
	// Of equal versions, 1.2.0 goes before 1.2.
	slices.SortFunc(c.Candidates, func(a, b Candidate) int {
		return cmp.Or(ranks[b.Tag].compare(ranks[a.Tag]), cmp.Compare(b.Tag, a.Tag))
	})
	return nil
}

// fewTags is the most tags that a filter may match and still be taken to follow tags that move, such as stable.
// Those are looked up afresh in each scan.
const fewTags = 3

func (c *chooser) orderByTime(ctx context.Context, tags []string) error {
	if c.running.Digest != "" && slices.Contains(tags, c.running.Tag) {
		if _, err := c.catalog.Describe(ctx, []string{c.running.Tag}, true); err != nil {
			return err
		}
	}
	infos, err := c.catalog.Describe(ctx, tags, len(tags) <= fewTags)
	for i, info := range infos {
		c.Candidates[i].Info = info
	}
	slices.SortFunc(c.Candidates, func(a, b Candidate) int {
		return cmp.Or(b.Info.Built.Compare(a.Info.Built), cmp.Compare(a.Tag, b.Tag))
	})
	return err
}

// walk gives each candidate its verdict, newest first. Once one is chosen, is running or is not new enough, all that
// follow it are passed over, for the reason in rest.
func (c *chooser) walk(ctx context.Context) error {
	rest := ""
	for i := range c.Candidates {
		candidate := &c.Candidates[i]
		switch {
		case c.isRunning(candidate):
			candidate.Verdict, candidate.Reason = Current, "in git"
			rest = c.notAfter(c.running.Tag)
		case c.Filter.byTime() && c.unusable(candidate.Info) != "":
			candidate.Verdict, candidate.Reason = Unusable, c.unusable(candidate.Info)
		case rest != "":
			candidate.Verdict, candidate.Reason = Passed, rest
		default:
			if err := c.judge(ctx, candidate); err != nil {
				return err
			}
			switch {
			case candidate.Verdict == Chosen:
				c.chosen, rest = candidate, c.notAfter(candidate.Tag)
			case candidate.Verdict == Passed && candidate.Reason == rolledBack:
				rest = c.notAfter(candidate.Tag) + ", which " + rolledBack
			case candidate.Verdict == Passed:
				rest = c.notAfter(candidate.Tag)
			}
		}
	}
	dated := slices.ContainsFunc(c.Candidates, func(candidate Candidate) bool { return !candidate.Info.Built.IsZero() })
	if c.Filter.byTime() && len(c.Candidates) > 0 && !dated {
		c.Stall = "no image that matches " + c.Filter.String() + " has a build time to order it by; use semver: or natural:"
	}
	return nil
}

const rolledBack = "was rolled back"

func (c *chooser) notAfter(tag string) string {
	if c.Filter.byTime() {
		return "built no later than " + tag
	}
	return "not newer than " + tag
}

// isRunning reports whether a candidate is the image in git. A tag that has moved away from the digest in git is not.
func (c *chooser) isRunning(candidate *Candidate) bool {
	return candidate.Tag == c.running.Tag &&
		(c.running.Digest == "" || !c.Filter.byTime() || candidate.Info.Digest == c.running.Digest)
}

// unusable says why an image cannot be chosen at all, or returns "".
func (c *chooser) unusable(info Info) string {
	const clockSkew = time.Hour
	switch {
	case info.Missing:
		return "is listed, but the registry lacks it or a part of it"
	case info.Artifact:
		return "is not an image"
	case !c.Filter.byTime():
		return ""
	case info.Built.IsZero():
		return "has no build time"
	case info.Built.After(c.now.Add(clockSkew)):
		return "is dated in the future" // No later image would count as newer.
	}
	return ""
}

func (c *chooser) describe(ctx context.Context, name string) (Info, error) {
	infos, err := c.catalog.Describe(ctx, []string{name}, false)
	if err != nil {
		return Info{}, err
	}
	return infos[0], nil
}

// judge sets the verdict of a candidate that no newer one has ruled out.
func (c *chooser) judge(ctx context.Context, candidate *Candidate) (err error) {
	for _, bound := range c.bounds() {
		candidate.Reason, err = c.whyNotNewer(ctx, candidate, bound)
		if err != nil || candidate.Reason != "" {
			candidate.Verdict = Passed
			return err
		}
	}
	if c.MinAge > 0 || c.running.Digest != "" {
		candidate.Info, err = c.describe(ctx, candidate.Tag)
		if err != nil {
			return err
		}
	}
	aged := cmp.Or(candidate.Info.Built, candidate.Info.Seen).Add(c.MinAge)
	switch {
	case c.unusable(candidate.Info) != "":
		candidate.Verdict, candidate.Reason = Unusable, c.unusable(candidate.Info)
	case c.MinAge > 0 && aged.After(c.now):
		candidate.Verdict, candidate.Reason = Young, "waits for min-age until "+aged.UTC().Format("2006-01-02 15:04 UTC")
	default:
		candidate.Verdict, candidate.Reason = Chosen, "the newest that the policy allows"
	}
	return nil
}

// confirm sets Next. If the choice rests on cached digests, it asks the registry again for the chosen tag and the
// running one, and reports whether either has moved.
func (c *chooser) confirm(ctx context.Context) (moved bool, err error) {
	if c.chosen == nil {
		return false, nil
	}
	c.Next = Ref{Name: c.running.Name, Tag: c.chosen.Tag}
	if c.running.Digest != "" {
		c.Next.Digest = c.chosen.Info.Digest
	}
	if c.chosen.Info.Digest == "" {
		return false, nil
	}
	names := []string{c.chosen.Tag}
	if !c.Filter.ranks(c.chosen.Tag, c.running.Tag) {
		names = append(names, c.running.Identifier())
	}
	before, err := c.catalog.Describe(ctx, names, false)
	if err != nil {
		return false, err
	}
	after, err := c.catalog.Describe(ctx, names, true)
	if err != nil {
		return false, err
	}
	same := func(a, b Info) bool { return a.Digest == b.Digest && a.Missing == b.Missing }
	return !slices.EqualFunc(before, after, same), nil
}
