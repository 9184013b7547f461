package image

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// Info is what a registry tells of a tag or a digest.
type Info struct {
	Digest string
	// Built is zero if the image has no real date.
	Built time.Time
	// Seen is when weir first saw the image under this name.
	Seen time.Time
	// Missing is set if the registry does not have it. The rest may still be remembered.
	Missing bool
	// Artifact is set if it is not an image that can run, such as a chart.
	Artifact bool
}

// Catalog is one repository, as its registry has just listed it.
type Catalog interface {
	Tags() []string
	// Describe tells of all the tags and digests, or fails. Unless fresh, it may go by what a tag last pointed to.
	Describe(ctx context.Context, names []string, fresh bool) ([]Info, error)
}

// Rule is the policy of one container.
type Rule struct {
	Filter Filter
	MinAge time.Duration
	// RolledBack are images that a new one must be newer than.
	RolledBack []Ref
}

// Running is the image that a choice begins from.
type Running struct {
	Ref
	// Settled is set if the image must once have been in the registry.
	// One that is missing there has then been deleted, and is not still on its way.
	Settled bool
	// Applied is when its workload was last applied. It stands in for the build time of an image that has been deleted.
	Applied time.Time
}

// Verdict is what becomes of a tag.
type Verdict string

// The verdicts.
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
	// Next is the zero value if it stays where it is.
	Next Ref
	// Candidates has the newest first, and the unmatched last.
	Candidates []Candidate
	// Stall says why the policy cannot work, as things are.
	Stall string
}

// Choose finds the newest image that the rule allows, if it is newer than the running one. It fetches
// no more than the rule needs, and makes no choice from partial data.
func Choose(ctx context.Context, catalog Catalog, rule Rule, running Running, now time.Time) (Choice, error) {
	// A tag may have moved since it was last looked at. Finding that out brings it up to date, so the next try differs.
	for {
		c := &chooser{Rule: rule, catalog: catalog, running: running, now: now}
		if err := c.gather(ctx); err != nil {
			return Choice{}, err
		}
		if err := c.walk(ctx); err != nil {
			return Choice{}, err
		}
		if moved, err := c.confirm(ctx); err != nil {
			return Choice{}, err
		} else if !moved {
			c.Candidates = append(c.Candidates, c.unmatched...)
			return c.Choice, nil
		}
	}
}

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
	bare := c.Filter.bare(c.running.Tag, c.catalog.Tags())
	for _, tag := range c.catalog.Tags() {
		if reason := c.Filter.excludes(tag, bare); reason != "" {
			c.unmatched = append(c.unmatched, Candidate{Tag: tag, Verdict: Unmatched, Reason: reason})
		} else {
			tags, c.Candidates = append(tags, tag), append(c.Candidates, Candidate{Tag: tag})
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

// fewTags is how many a filter may match and still be taken to follow tags that move, such as stable.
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

// walk goes down from the newest. The first that is chosen, or is not new enough, settles all below it.
func (c *chooser) walk(ctx context.Context) error {
	rest := ""
	for i := range c.Candidates {
		candidate := &c.Candidates[i]
		switch {
		case c.isRunning(candidate):
			candidate.Verdict, candidate.Reason, rest = Current, "in git", c.notAfter(c.running.Tag)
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

// isRunning allows for a tag that has moved on from the digest in git.
func (c *chooser) isRunning(candidate *Candidate) bool {
	return candidate.Tag == c.running.Tag &&
		(c.running.Digest == "" || !c.Filter.byTime() || candidate.Info.Digest == c.running.Digest)
}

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
		return "is dated in the future" // nothing would ever be newer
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

func (c *chooser) judge(ctx context.Context, candidate *Candidate) (err error) {
	for i, bound := range append([]Ref{c.running.Ref}, c.RolledBack...) {
		if i > 0 && bound.Tag != "" && !c.Filter.Admits(bound.Tag) {
			continue // a failed try of 2.0 must not stop the patches of 1.x
		}
		candidate.Reason, err = c.whyNotNewer(ctx, candidate, bound, i == 0)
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

// whyNotNewer compares with the running image, or with one that was rolled back: by their tags if it can, else by build
// time.
func (c *chooser) whyNotNewer(
	ctx context.Context, candidate *Candidate, bound Ref, running bool,
) (reason string, err error) {
	other := bound.label()
	ranked := c.Filter.ranks(candidate.Tag, bound.Tag)
	reason = "built no later than " + other
	if ranked {
		reason = c.notAfter(other)
	}
	if !running && candidate.Tag == bound.Tag {
		reason = rolledBack
	} else if !running {
		reason += ", which " + rolledBack
	}
	if ranked {
		if c.Filter.rank(candidate.Tag).compare(c.Filter.rank(bound.Tag)) > 0 {
			return "", nil
		}
		return reason, nil
	}
	if later, why, err := c.builtLater(ctx, candidate, bound, running); later || err != nil {
		return "", err
	} else if why != "" {
		return why, nil
	}
	return reason, nil
}

// builtLater gives a reason of its own where the dates alone do not settle it.
func (c *chooser) builtLater(
	ctx context.Context, candidate *Candidate, bound Ref, running bool,
) (later bool, why string, err error) {
	other := bound.label()
	old, err := c.describe(ctx, bound.Identifier())
	if err == nil {
		candidate.Info, err = c.describe(ctx, candidate.Tag)
	}
	// A floating tag is no image of its own, so to name the one that it points to is no step back.
	floats := running && bound.Identifier() == latest
	switch built := candidate.Info.Built; {
	case err != nil:
		return false, "", err
	case old.Missing && old.Built.IsZero() && (!running || c.running.Settled && built.After(c.running.Applied)):
		return true, "", nil
	case old.Missing && old.Built.IsZero():
		c.Stall = "the registry lacks " + other + ", which may be newer and still on its way"
		if c.running.Settled {
			c.Stall = "the registry no longer has " + other +
				", which may be newer; push another image, or release one by hand"
		}
		return false, "cannot be compared with " + other, nil
	case old.Digest == candidate.Info.Digest && floats:
		return true, "", nil
	case old.Digest == candidate.Info.Digest && candidate.Tag != bound.Tag && running:
		return false, "the same image as " + other, nil
	case old.Built.IsZero() || built.IsZero():
		c.Stall = fmt.Sprintf("%s and %s cannot be compared, since one has no build time; release a matching tag by hand", other, candidate.Tag)
		return false, "cannot be compared with " + other, nil
	case built.After(old.Built):
		return true, "", nil
	}
	return false, "", nil
}

// confirm looks again at the chosen tag and the running one, if the choice rests on what they pointed to.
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
	return err == nil &&
		!slices.EqualFunc(before, after, func(a, b Info) bool {
			return a.Digest == b.Digest && a.Missing == b.Missing
		}), err
}
