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
	// ownLogin is set if the caller gave user and password. The token of the source's repo then does not replace them.
	ownLogin bool
}

var scpAddress = regexp.MustCompile(`^(?:[^@/:]+@)?([^@/:]{2,}|\[[0-9a-fA-F:]+\]):(.+)$`)

// ParseRemote reads a URL, an scp-like address (git@host:path) or a local path.
func ParseRemote(text string) (Remote, error) {
	scp := scpAddress.FindStringSubmatch(text)
	switch {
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
	if err != nil || hasMisreadPassword(u) {
		return Remote{}, errors.New("the git URL is malformed; " +
			"if it has a password, percent-encode its special characters or use --git-token-file")
	}
	if u.RawQuery != "" || u.Fragment != "" {
		return Remote{}, errors.New("the git URL cannot have a query or a fragment; " +
			"give a token with --git-token-file, and a ref with --git-branch")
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

// hasMisreadPassword reports whether a URL such as https://bob:12/34@host seems to have had its user and the start of
// its password read as a host and a port.
func hasMisreadPassword(u *url.URL) bool {
	return u.User == nil && strings.Contains(u.Host, ":") && strings.Contains(u.Path+u.RawQuery+u.Fragment, "@")
}

// hostname is the host without its port.
func (r Remote) hostname() string { return (&url.URL{Host: r.host}).Hostname() }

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
	host := strings.ToLower(r.hostname())
	return host + strings.TrimSuffix(strings.TrimSuffix(path.Clean("/"+r.path), ".git"), "/")
}

// Site returns the host of the repo's web site, and the repo's path there. It drops the port of an SSH address,
// which is not that of the web site.
func (r Remote) Site() (host, project string) {
	host = r.host
	if !r.overHTTP() {
		host = r.hostname()
	}
	return host, strings.Trim(strings.TrimSuffix(path.Clean("/"+r.path), ".git"), "/")
}

// SSHAddress is the host and port of a repo that is reached over SSH.
func (r Remote) SSHAddress() string {
	parts := url.URL{Host: r.host}
	return net.JoinHostPort(parts.Hostname(), cmp.Or(parts.Port(), "22"))
}

// HasPassword reports whether the URL holds a password.
func (r Remote) HasPassword() bool { return r.password != "" }

// HasWebUser reports whether it is an HTTP URL with a user, whose name is often a token.
func (r Remote) HasWebUser() bool { return r.overHTTP() && r.user != "" }

func (r Remote) sameSite(other Remote) bool { return r.scheme == other.scheme && r.host == other.host }

func (r Remote) local() bool { return r.scheme == "file" }

// OverSSH reports whether the repo is reached over SSH.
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

// TakesOnlyRSA reports whether the repo is on Azure DevOps, which accepts no other type of SSH key.
func (r Remote) TakesOnlyRSA() bool {
	host, _ := r.Site()
	host = strings.ToLower(host)
	return host == "ssh.dev.azure.com" || strings.HasSuffix(host, ".visualstudio.com")
}
