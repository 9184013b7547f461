package fluxapi

import (
	"regexp"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/image"
)

var groupOfKind = regexp.MustCompile(`^([^:]+:[^./]+)\.[^/]+/`)

// oldID drops the group, which Flux v1's IDs never have.
func oldID(id string) string { return groupOfKind.ReplaceAllString(id, "$1/") }

var (
	dottedHost = regexp.MustCompile(`localhost|[a-zA-Z0-9]\.[a-zA-Z0-9]`)
	validID    = regexp.MustCompile(`^(<cluster>|[\w-]+):[\w-]+/[\w.:-]+$`)
)

// oldRef spells an image so that fluxctl can parse it, since one that it cannot would fail the whole answer.
// It takes "host:5000/app" for a host only if the name has three parts.
func oldRef(text string) string {
	ref, err := image.Parse(text)
	if err != nil {
		return "unreadable"
	}
	host, rest, found := strings.Cut(ref.Name, "/")
	if found && strings.Contains(host, ":") && !strings.Contains(rest, "/") && !dottedHost.MatchString(host) {
		ref.Name = host + "//" + rest
	}
	if !strings.HasPrefix(ref.Digest, "sha256:") {
		ref.Digest = ""
	}
	return ref.String()
}

// newRef undoes the double slash of oldRef.
func newRef(text string) string { return strings.Replace(text, "//", "/", 1) }

// fullID reads a bare a/b as the oldest clients meant it.
func fullID(id string) string {
	if namespace, name, found := strings.Cut(id, "/"); found && !strings.Contains(namespace, ":") {
		return namespace + ":service/" + name
	}
	return id
}
