package fluxv1

import (
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
)

const (
	// MarkLabel is how Flux v1 knows what it may collect.
	MarkLabel = prefix + "sync-gc-mark"
	// ChecksumAnnotation is on all that it applies. It never decides a deletion, so weir does not write it.
	ChecksumAnnotation = prefix + "sync-checksum"
	// Manager writes to the deploy key's Secret.
	// It is not the source's own, whose next apply of that Secret would take the key away.
	Manager = "fluxd"
)

// Repo is a repo as the flags gave it. Its spelling is part of every mark.
type Repo struct {
	URL, Branch string
	Paths       []string
}

var scpURL = regexp.MustCompile(`^(?:(\w+)@)?([\w.-]+):([\w./-]+)\??(.*)$`)

// SafeURL is the URL as Flux v1 shows it, with no password.
func (r Repo) SafeURL() string {
	if u, err := url.Parse(r.URL); err == nil &&
		slices.Contains([]string{"ssh", "git", "git+ssh", "http", "https", "ftp", "ftps", "rsync", "file"}, u.Scheme) {
		if u.User != nil {
			u.User = url.User(u.User.Username())
		}
		return u.String()
	}
	match := scpURL.FindStringSubmatch(r.URL)
	if match == nil {
		return (&url.URL{Scheme: "file", Path: r.URL}).String()
	}
	u := url.URL{Scheme: "ssh", Host: match[2], Path: match[3], RawQuery: match[4]}
	if match[1] != "" {
		u.User = url.User(match[1])
	}
	return u.String()
}

func hash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "")))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// Migration describes the marks that Flux v1 left on this repo's objects. Excluded are globs for the kinds that it
// never listed.
func (r Repo) Migration(excluded []string) *engine.Migration {
	set := hash(append([]string{r.SafeURL(), r.Branch}, r.Paths...)...)
	globs := []*regexp.Regexp{image.Glob("v1/Endpoints"), image.Glob("v1/ComponentStatus")}
	for _, pattern := range excluded {
		globs = append(globs, image.Glob(pattern))
	}
	return &engine.Migration{
		Name: "Flux v1", Label: MarkLabel, Set: set, Signature: ChecksumAnnotation,
		Mark: func(id object.ID) string { return "sha256." + hash(set, id.String()) },
		SkipsKind: func(resource kube.Resource) bool {
			group := resource.APIVersion(resource.Version) + "/"
			return slices.ContainsFunc(globs, func(glob *regexp.Regexp) bool {
				return glob.MatchString(group) || glob.MatchString(group+resource.Kind)
			})
		},
	}
}
