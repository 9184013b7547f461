// Package image has image references, the filters over their tags, and the choice of the newest.
package image

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// Ref is a reference that remembers how its name was spelt.
type Ref struct {
	Name, Tag, Digest string
}

var (
	validTag    = regexp.MustCompile(`^\w[-.\w]{0,127}$`)
	validDigest = regexp.MustCompile(`^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$`)
	validPath   = regexp.MustCompile(`^[a-z0-9]+([-._/]+[a-z0-9]+)*$`)
)

// IsTag reports whether text can be a tag.
func IsTag(text string) bool { return validTag.MatchString(text) }

// IsDigest reports whether text is a digest.
func IsDigest(text string) bool { return validDigest.MatchString(text) }

// Split cuts any text into the parts of a reference, and checks nothing.
func Split(text string) Ref {
	var r Ref
	r.Name, r.Digest, _ = strings.Cut(text, "@")
	if colon := strings.LastIndexByte(r.Name, ':'); colon > strings.LastIndexByte(r.Name, '/') {
		r.Name, r.Tag = r.Name[:colon], r.Name[colon+1:]
	}
	return r
}

// Parse reads "[host[:port]/]path[:tag][@digest]".
func Parse(text string) (Ref, error) {
	r := Split(text)
	if strings.Contains(text, "@") && !IsDigest(r.Digest) {
		// The text is left out, since what stands before an @ may be a password.
		return Ref{}, errors.New("the image has an @, but no whole digest such as sha256:… after it")
	}
	repo, err := name.NewRepository(r.Name)
	if err != nil || !validPath.MatchString(repo.RepositoryStr()) || r.Tag != "" && !IsTag(r.Tag) || r.String() != text {
		return Ref{}, fmt.Errorf("%q is not an image such as registry.example.com/team/app:1.2", text)
	}
	return r, nil
}

func (r Ref) String() string { return r.Name + r.Suffix() }

// Suffix is all that follows the name.
func (r Ref) Suffix() (suffix string) {
	if r.Tag != "" {
		suffix = ":" + r.Tag
	}
	if r.Digest != "" {
		suffix += "@" + r.Digest
	}
	return suffix
}

// Version is the tag and the digest, whichever of them the reference has.
func (r Ref) Version() string { return strings.TrimPrefix(r.Suffix(), ":") }

// Repository is the same for all spellings of a name, such as "index.docker.io/library/nginx".
func (r Ref) Repository() string {
	repo, err := name.NewRepository(r.Name)
	if err != nil {
		return r.Name
	}
	return strings.ToLower(repo.Name())
}

// Host is the registry, with its port.
func (r Ref) Host() string {
	host, _, _ := strings.Cut(r.Repository(), "/")
	return host
}

// Identifier is what a registry is asked for to get the image.
func (r Ref) Identifier() string { return cmp.Or(r.Digest, r.Tag, latest) }

// label names the image for a person who knows its repository.
func (r Ref) label() string { return cmp.Or(r.Tag, r.Identifier()) }

const latest = "latest"
