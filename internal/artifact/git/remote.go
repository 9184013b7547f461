// Package git turns a repo into snapshots: it keeps bare mirrors with the git
// program, and reads a commit, or a working directory, as a tree of files.
package git

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/weir-gitops/weir/internal/redact"
)

// Remote is the address of a repo. HTTP credentials are kept apart from the
// rest, so that they reach no argument list, log or error.
type Remote struct {
	address        string
	scheme, host   string
	path           string
	user, password string
	// ownLogin keeps the token of the source's repo from taking their place.
	ownLogin bool
}

var scpAddress = regexp.MustCompile(`^(?:[^@/:]+@)?([^@/:]{2,}|\[[0-9a-fA-F:]+\]):(.+)$`)

// ParseRemote reads a URL, an scp-like address (git@host:path) or a local path.
func ParseRemote(text string) (Remote, error) {
	switch scp := scpAddress.FindStringSubmatch(text); {
	case text == "" || strings.HasPrefix(text, "-"):
		return Remote{}, errors.New("the git URL is empty or begins with a hyphen")
	case strings.Contains(text, "://"):
		return parseURL(text)
	case scp != nil && strings.Contains(scp[2], "@"):
		return Remote{}, errors.New("the git URL seems to have a password but no scheme: begin it with https://")
	case scp != nil:
		return Remote{address: text, scheme: "ssh", host: scp[1], path: scp[2]}, nil
	}
	abs, err := filepath.Abs(text)
	return Remote{address: abs, scheme: "file", path: abs}, err
}

func parseURL(text string) (Remote, error) {
	// The errors leave the text out: in a malformed URL, any part could be the password.
	u, err := url.Parse(text)
	if err != nil ||
		u.User == nil && u.Host != "" && strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") &&
			strings.Contains(u.Host, ":") {
		return Remote{}, errors.New("the git URL is malformed; if it has a password, percent-encode its special characters or use --git-token-file")
	}
	if u.RawQuery != "" || u.Fragment != "" {
		return Remote{}, errors.New("the git URL cannot have a query or a fragment; give a token with --git-token-file, and a ref with --git-branch")
	}
	r := Remote{scheme: u.Scheme, host: u.Host, path: u.Path}
	switch u.Scheme {
	case "http", "https":
		r.user = u.User.Username()
		r.password, _ = u.User.Password()
		u.User = nil
	case "ssh", "git+ssh", "git", "file":
		if _, has := u.User.Password(); has {
			return Remote{}, errors.New("only an HTTP git URL can have a password; for SSH use --git-key-file")
		}
	default:
		return Remote{}, errors.New("the git URL must begin with https://, http://, ssh://, git:// or file://")
	}
	r.address = u.String()
	return r, nil
}

// String gives the address, with any credentials masked.
func (r Remote) String() string {
	if r.user == "" && r.password == "" {
		return r.address
	}
	return strings.Replace(r.address, "://", "://"+redact.Mask+"@", 1)
}

// Identity is the same for all the usual spellings of one repo: over SSH or
// HTTP, with or without a user, a port or ".git".
func (r Remote) Identity() string {
	host := (&url.URL{Host: strings.ToLower(r.host)}).Hostname()
	return host + strings.TrimSuffix(strings.TrimSuffix(path.Clean("/"+r.path), ".git"), "/")
}

// Site gives the host of the repo's web site, and its path there. An SSH port says nothing of that host's.
func (r Remote) Site() (host, project string) {
	host = r.host
	if !r.overHTTP() {
		host = (&url.URL{Host: r.host}).Hostname()
	}
	return host, strings.Trim(strings.TrimSuffix(path.Clean("/"+r.path), ".git"), "/")
}

// SSHAddress is the host and port of a repo that is reached over SSH.
func (r Remote) SSHAddress() string {
	parts := url.URL{Host: r.host}
	return net.JoinHostPort(parts.Hostname(), cmp.Or(parts.Port(), "22"))
}

// HasPassword reports whether the URL holds one.
func (r Remote) HasPassword() bool { return r.password != "" }

// HasWebUser reports whether it is an HTTP URL with a user, whose name is often a token.
func (r Remote) HasWebUser() bool { return r.overHTTP() && r.user != "" }

func (r Remote) sameSite(other Remote) bool { return r.scheme == other.scheme && r.host == other.host }

func (r Remote) local() bool { return r.scheme == "file" }

// OverSSH reports whether an SSH key is of any use for it.
func (r Remote) OverSSH() bool { return strings.HasSuffix(r.scheme, "ssh") }

func (r Remote) overHTTP() bool { return r.scheme == "http" || r.scheme == "https" }

// relative resolves a submodule's URL, which may be relative to this one.
func (r Remote) relative(text string) (Remote, error) {
	if !strings.HasPrefix(text, "./") && !strings.HasPrefix(text, "../") {
		return ParseRemote(text)
	}
	sub := r
	sub.path = path.Join(r.path, text)
	if u, err := url.Parse(r.address); err == nil && u.Scheme == r.scheme {
		u.Path, u.RawPath = sub.path, ""
		sub.address = u.String()
	} else {
		sub.address = strings.TrimSuffix(r.address, r.path) + sub.path
	}
	return sub, nil
}
