package imageupdate

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	reflectorv1 "github.com/fluxcd/image-reflector-controller/api/v1"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
)

const invalidPolicyReason = "InvalidPolicy"

// maxKey is twice the longest tag. A key is kept for each tag, so without a limit a spec could ask for any memory.
const maxKey = 256

// rule is how an ImagePolicy chooses a tag. Where tags rank the same it takes the one that Flux takes, or a takeover
// would make a commit.
type rule struct {
	filter  *regexp.Regexp
	extract string
	// best picks from keys that are in the descending order of their tags.
	best func(keys []string) (string, error)
}

func newRule(spec reflectorv1.ImagePolicySpec) (r rule, failure *toolkit.Failure) {
	if spec.DigestReflectionPolicy == reflectorv1.ReflectAlways && spec.Interval == nil {
		return r, toolkit.Stall(reflectorv1.IntervalNotConfiguredReason,
			errors.New("spec.digestReflectionPolicy: Always needs spec.interval"))
	}
	var err error
	filter := cmp.Or(spec.FilterTags, &reflectorv1.TagFilter{})
	r.extract = filter.Extract
	r.filter, err = regexp.Compile(filter.Pattern)
	if err != nil {
		return r, toolkit.Stall(invalidPolicyReason, fmt.Errorf("spec.filterTags.pattern: %w", err))
	}

	switch choice := spec.Policy; {
	case choice.SemVer != nil:
		r.best, err = bySemver(choice.SemVer.Range)
	case choice.Alphabetical != nil:
		r.best = alphabetically(isDescending(choice.Alphabetical.Order))
	case choice.Numerical != nil:
		r.best = numerically(isDescending(choice.Numerical.Order))
	default:
		err = errors.New("spec.policy needs one of semver, alphabetical and numerical")
	}
	if err != nil {
		return r, toolkit.Stall(invalidPolicyReason, err)
	}
	return r, nil
}

func isDescending(order string) bool { return strings.EqualFold(order, "desc") }

// choose picks from tags that are in descending order.
func (r rule) choose(tags []string) (string, error) {
	var keys []string
	tagOf := map[string]string{}
	for _, tag := range tags {
		match := r.filter.FindStringSubmatchIndex(tag)
		if match == nil {
			continue
		}
		key := tag
		if r.extract != "" {
			key = string(r.filter.ExpandString(nil, r.extract, tag, match))
		}
		if len(key) > maxKey {
			return "", fmt.Errorf("spec.filterTags.extract gives more than the limit of %d bytes", maxKey)
		}
		keys = append(keys, key)
		tagOf[key] = tag
	}

	switch {
	case len(tags) == 0:
		return "", errors.New("the repository has no tags")
	case len(keys) == 0:
		return "", fmt.Errorf("none of the repository's %d tags matches spec.filterTags.pattern", len(tags))
	case len(tagOf) == 1 && keys[0] == "":
		// All tags would rank the same, and any of them would be deployed.
		return "", errors.New("spec.filterTags.extract gives nothing for any tag: " +
			"check that it names a group of the pattern")
	}
	key, err := r.best(keys)
	return tagOf[key], err
}

func bySemver(versions string) (func([]string) (string, error), error) {
	ref := git.Ref{Semver: versions, WholeVersions: true}
	if versions == "" {
		return nil, errors.New("spec.policy.semver.range is empty")
	}
	if err := ref.Check(); err != nil {
		return nil, fmt.Errorf("spec.policy.semver.range: %w", err)
	}
	return func(keys []string) (string, error) {
		slices.Reverse(keys) // Of equal versions it takes the last.
		key, err := ref.HighestTag(keys)
		if err != nil {
			return "", fmt.Errorf("spec.policy.semver.range %s: %w", versions, err)
		}
		return key, nil
	}, nil
}

func alphabetically(descending bool) func([]string) (string, error) {
	return func(keys []string) (string, error) {
		if descending {
			return slices.Min(keys), nil
		}
		return slices.Max(keys), nil
	}
}

func numerically(descending bool) func([]string) (string, error) {
	return func(keys []string) (best string, err error) {
		var bestValue *big.Float
		for _, key := range keys {
			value, err := parseNumber(key)
			if err != nil {
				return "", err
			}
			if descending {
				value.Neg(value)
			}
			if bestValue == nil || value.Cmp(bestValue) >= 0 {
				best, bestValue = key, value
			}
		}
		return best, nil
	}
}

// parseNumber keeps every digit of a whole number, since a float64 cannot tell long timestamps apart.
func parseNumber(text string) (*big.Float, error) {
	rough, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(rough) || math.IsInf(rough, 0) {
		return nil, fmt.Errorf("spec.policy.numerical: %q is not a number; leave such tags out with spec.filterTags", text)
	}
	if whole, isWhole := new(big.Int).SetString(text, 10); isWhole {
		return new(big.Float).SetInt(whole), nil
	}
	return big.NewFloat(rough), nil
}
