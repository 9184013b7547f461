package chart

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/chart/loader/archive"

	"github.com/weir-gitops/weir/internal/redact"
)

// IndexEntry is one version of a chart in a repository.
type IndexEntry struct {
	Version string   `json:"version" yaml:"version"`
	URLs    []string `json:"urls"    yaml:"urls"`
	Digest  string   `json:"digest"  yaml:"digest"`
}

// listing is the versions of one chart.
type listing struct {
	offers []IndexEntry
	// indexDigest is the digest of the index that they were read from. It is empty for a registry.
	indexDigest string
}

// exact reports whether a version is a single version and not a range. Its chart is taken never to change.
func exact(version string) bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v"))
	return err == nil
}

func (s *Store) fromRepository(ctx context.Context, ref Ref, since time.Time) (Chart, error) {
	c, err := s.find(ctx, ref, since)
	if err != nil {
		return Chart{}, ref.wrap(err)
	}
	return c, nil
}

// withoutSecrets leaves out the parts of a URL that may hold credentials.
func withoutSecrets(address string) string {
	address, query, _ := strings.Cut(address, "?")
	scheme := ""
	if before, rest, found := strings.Cut(address, "://"); found {
		scheme, address = before+"://", rest
	}
	if strings.Contains(query, "@") { // The question mark may be part of a password.
		return scheme + redact.Mask
	}
	if at := strings.LastIndex(address, "@"); at > 0 {
		return scheme + redact.Mask + address[at:]
	}
	return scheme + address
}

func (s *Store) find(ctx context.Context, ref Ref, since time.Time) (Chart, error) {
	repo, err := s.repository(ref)
	if err != nil {
		return Chart{}, err
	}
	if !exact(ref.Version) {
		chosen, err := s.choose(ctx, repo, ref, since)
		if err != nil {
			return Chart{}, err
		}
		ref.Version = chosen.Version
	}
	// One version never changes, so only a failure expires.
	valid := func(last result[Chart]) bool {
		if last.err != nil {
			return last.since(since)
		}
		return touch(last.value.packed)
	}
	return s.archives.get(ctx, ref, valid, func(Chart) (Chart, error) {
		data, err := s.download(ctx, repo, ref, since)
		if err != nil {
			return Chart{}, err
		}
		files, err := untar(data)
		if err != nil {
			return Chart{}, fmt.Errorf("it is not a chart archive: %w", err)
		}
		return s.save(files)
	})
}

func (s *Store) download(ctx context.Context, repo repository, ref Ref, since time.Time) ([]byte, error) {
	if repo.isOCI() {
		return s.pull(ctx, repo, ref.Login, repo.address.JoinPath(ref.Name), ref.Version)
	}
	chosen, err := s.choose(ctx, repo, ref, since)
	if err != nil {
		return nil, err
	}
	return s.archive(ctx, repo, ref.Login, chosen)
}

func (s *Store) choose(ctx context.Context, repo repository, ref Ref, since time.Time) (IndexEntry, error) {
	anyVersion := Ref{Repository: ref.Repository, Name: ref.Name, Login: ref.Login}
	found, err := s.versions.get(ctx, anyVersion, fetchedSince[listing](since), func(last listing) (listing, error) {
		if repo.isOCI() {
			return s.tags(ctx, repo, ref)
		}
		return s.listIndex(ctx, repo, ref, since, last)
	})
	if err != nil {
		return IndexEntry{}, err
	}
	return highest(found.offers, ref.Version)
}

// highest chooses as Helm does: the version with exactly that spelling, or else the highest in the range.
func highest(offers []IndexEntry, wanted string) (IndexEntry, error) {
	if i := slices.IndexFunc(offers, func(o IndexEntry) bool { return o.Version == wanted }); i >= 0 {
		return offers[i], nil
	}
	within, err := semver.NewConstraint(wanted)
	if err != nil {
		return IndexEntry{}, fmt.Errorf("%q is neither a version nor a range such as 1.x", wanted)
	}
	var chosen IndexEntry
	var best, newest *semver.Version
	for _, o := range offers {
		version, err := semver.NewVersion(o.Version)
		if err != nil {
			continue
		}
		if newest == nil || version.GreaterThan(newest) {
			newest = version
		}
		if within.Check(version) && (best == nil || version.GreaterThan(best)) {
			chosen, best = o, version
		}
	}
	switch {
	case newest == nil:
		return IndexEntry{}, errors.New("the repository has no such chart")
	case best == nil:
		return IndexEntry{}, fmt.Errorf("the repository has no such version; its highest is %s", newest.Original())
	}
	return chosen, nil
}

func untar(data []byte) ([]file, error) {
	buffered, err := archive.LoadArchiveFiles(bytes.NewReader(data))
	files := make([]file, len(buffered))
	for i, f := range buffered {
		files[i] = file{f.Name, f.Data}
	}
	return files, err
}
