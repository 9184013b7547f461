package image

import (
	"context"
	"fmt"
)

// bound is an image that a candidate must be newer than: the running one, or one that was rolled back.
type bound struct {
	Ref
	running bool
}

func (c *chooser) bounds() []bound {
	bounds := []bound{{Ref: c.running.Ref, running: true}}
	for _, ref := range c.RolledBack {
		// One outside the filter does not count: a failed upgrade to 2.0 must not stop the patches of 1.x.
		if ref.Tag == "" || c.Filter.Admits(ref.Tag) {
			bounds = append(bounds, bound{Ref: ref})
		}
	}
	return bounds
}

// whyNotNewer returns "" if a candidate is newer than a bound. It compares their tags if it can, or else their build times.
func (c *chooser) whyNotNewer(ctx context.Context, candidate *Candidate, b bound) (string, error) {
	reason := "built no later than " + b.label()
	if c.Filter.ranks(candidate.Tag, b.Tag) {
		if c.Filter.rank(candidate.Tag).compare(c.Filter.rank(b.Tag)) > 0 {
			return "", nil
		}
		reason = c.notAfter(b.label())
	} else {
		later, why, err := c.builtLater(ctx, candidate, b)
		if later || why != "" || err != nil {
			return why, err
		}
	}
	switch {
	case b.running:
		return reason, nil
	case candidate.Tag == b.Tag:
		return rolledBack, nil
	}
	return reason + ", which " + rolledBack, nil
}

// builtLater reports whether a candidate counts as built after a bound. If it does not, for any reason but their
// dates, why gives that reason.
func (c *chooser) builtLater(ctx context.Context, candidate *Candidate, b bound) (later bool, why string, err error) {
	old, err := c.describe(ctx, b.Identifier())
	if err != nil {
		return false, "", err
	}
	candidate.Info, err = c.describe(ctx, candidate.Tag)
	if err != nil {
		return false, "", err
	}
	other, built := b.label(), candidate.Info.Built
	gone, sameImage := old.Missing && old.Built.IsZero(), old.Digest == candidate.Info.Digest
	switch {
	case gone && (!b.running || c.running.Settled && built.After(c.running.Applied)):
		return true, "", nil
	case gone && c.running.Settled:
		c.Stall = "the registry no longer has " + other + ", which may be newer; push another image, or release one by hand"
	case gone:
		c.Stall = "the registry lacks " + other + ", which may be newer and still on its way"
	case sameImage && b.running && b.Identifier() == latest:
		return true, "", nil // Replacing latest with the tag that it points to is no step back.
	case sameImage && b.running && candidate.Tag != b.Tag:
		return false, "the same image as " + other, nil
	case old.Built.IsZero() || built.IsZero():
		c.Stall = fmt.Sprintf("%s and %s cannot be compared, since one has no build time; release a matching tag by hand",
			other, candidate.Tag)
	default:
		return built.After(old.Built), "", nil
	}
	return false, "cannot be compared with " + other, nil
}
