package chart

import (
	"context"
	"errors"
	"net/url"
	"path"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/object"
)

// The types of a chart's layer. Helm wrote the second before 3.7, and still reads it.
const (
	chartLayer       = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	legacyChartLayer = "application/tar+gzip"
)

// IsLayer reports whether a layer of some media type is a chart.
func IsLayer(mediaType string) bool { return mediaType == chartLayer || mediaType == legacyChartLayer }

// keysFor gives the credentials for a registry.
// A repository's password is for its own host, unless its entry says to pass it on.
func keysFor(host string, repo repository, login Login) registry.Keyring {
	var keys registry.Keyring
	if login.DockerConfig != "" {
		keys.Add("chartPullSecret", []byte(login.DockerConfig), false)
	}
	if host == repo.address.Host || repo.PassCredentials {
		keys.AddPassword("the repository's password", host, repo.Username, repo.Password)
	}
	return keys
}

// nameOf turns an oci:// URL into a reference. A tag cannot hold a plus, so Helm writes it as an underscore.
func nameOf(address *url.URL) string {
	return path.Join(address.Host, strings.ReplaceAll(address.Path, "+", "_"))
}

func (s *Store) tags(ctx context.Context, repo repository, ref Ref) (found listing, err error) {
	name, err := image.Parse(nameOf(repo.address.JoinPath(ref.Name)))
	if err != nil {
		return found, err
	}
	tags, err := s.registry.Tags(ctx, name, keysFor(repo.address.Host, repo, ref.Login))
	return listing{offers: offersOf(tags)}, hintOCI(err)
}

func offersOf(tags []string) (offers []IndexEntry) {
	for _, tag := range tags {
		// A tag with no dot is a date or a build number, and would outrank every release.
		if strings.Contains(tag, ".") {
			offers = append(offers, IndexEntry{Version: strings.ReplaceAll(tag, "_", "+")})
		}
	}
	return offers
}

// ChooseTag picks from a registry the version of a chart that Helm would pick. It calls list only for a range.
func ChooseTag(version string, list func() ([]string, error)) (string, error) {
	if exact(version) {
		return version, nil
	}
	tags, err := list()
	if err != nil {
		return "", err
	}
	chosen, err := highest(offersOf(tags), version)
	return chosen.Version, err
}

// Reference names the artifact at an oci:// URL. If the URL has no tag or digest, the version is the tag.
func Reference(address *url.URL, version string) string {
	if !strings.ContainsAny(path.Base(address.Path), ":@") {
		address = &url.URL{Host: address.Host, Path: address.Path + ":" + version}
	}
	return nameOf(address)
}

// pull gets the chart at an oci:// URL.
func (s *Store) pull(ctx context.Context, repo repository, login Login, address *url.URL, version string) ([]byte, error) {
	name, err := image.Parse(Reference(address, version))
	if err != nil {
		return nil, err
	}
	data, err := s.registry.Layer(ctx, name, keysFor(address.Host, repo, login), chartLayer, legacyChartLayer)
	return data, hintOCI(err)
}

func hintOCI(err error) error {
	if failure, ok := errors.AsType[*registry.Error](err); ok && failure.Refused() {
		return &object.HintedError{
			Err:  failure,
			Hint: "Check the chart's name and version, and give a login in chart.chartPullSecret or --docker-config.",
		}
	}
	return err
}
