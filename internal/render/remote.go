package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

var (
	remoteReference = regexp.MustCompile(`(?i)^(git::)?([a-z][a-z+]*://|[a-z][-\w.]*@[^/:]+[:/]|github\.com[:/])`)
	shortGitHub     = regexp.MustCompile(`(?i)^github\.com[:/]`)
	remoteHost      = regexp.MustCompile(`^([a-z][a-z+]*://[^/]*/|[^/:]+[:/])`)
)

func isRemote(ref string) bool { return remoteReference.MatchString(ref) }

// isWebAddress reports whether a URL can be downloaded as a file.
func isWebAddress(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https")
}

// holdsManifest tells a file of manifests from the web page that a git host serves at the address of a repo.
// A broken file counts if a manifest comes before the fault, so that the fault is what gets reported.
func holdsManifest(data []byte) bool {
	for doc, bad := range document.All(data) {
		if bad != nil {
			return false
		}
		if doc.Root != nil {
			return document.Scalar(doc.Root, "kind") != ""
		}
	}
	return false
}

// remoteBase is a directory of another repo, at a branch, tag or commit.
type remoteBase struct{ repo, dir, ref string }

// parseRemoteBase reads a URL in any of the forms that Kustomize takes. It
// reports false for what can only be a plain file on a web server.
func parseRemoteBase(text string) (remoteBase, bool) {
	text, query, _ := strings.Cut(strings.TrimPrefix(text, "git::"), "?")
	options, _ := url.ParseQuery(query) // as in Kustomize, a malformed option is left out
	base := remoteBase{ref: cmp.Or(options.Get("ref"), options.Get("version"))}
	text = shortGitHub.ReplaceAllString(text, "https://github.com/")
	host := remoteHost.FindString(text)
	rest := text[len(host):]
	if strings.HasPrefix(host, "http") && isManifestName(rest) && base.ref == "" && !strings.Contains(rest, "//") &&
		!strings.Contains(rest, ".git/") {
		return base, false
	}
	repo := repoPart(rest, strings.HasPrefix(host, "file:"))
	base.repo, base.dir = host+repo, strings.Trim(rest[len(repo):], "/")
	return base, true
}

// repoPart is the start of a path that names the repo.
func repoPart(path string, local bool) string {
	if before, after, found := strings.Cut(path, "_git/"); found { // Azure DevOps
		name, _, _ := strings.Cut(after, "/")
		return before + "_git/" + name
	}
	if repo, _, found := strings.Cut(path, "//"); found {
		return repo
	}
	if repo, _, found := strings.Cut(path, ".git/"); found {
		return repo + ".git"
	}
	if parts := strings.SplitN(path, "/", 3); len(parts) == 3 && !local && !strings.HasSuffix(path, ".git") {
		return parts[0] + "/" + parts[1]
	}
	return path
}

// remotes fetches what kustomizations name outside the repo.
type remotes struct {
	cache *git.Cache
	// fetcher is nil unless the render is a preview.
	fetcher *git.GuardedFetcher

	mu      sync.Mutex
	open    []*git.CommitSnapshot
	files   map[string]download
	expired time.Time
}

type download struct {
	data []byte
	err  error
}

func newRemotes(cache *git.Cache, preview *Preview) *remotes {
	r := &remotes{cache: cache, files: map[string]download{}}
	if preview != nil {
		r.fetcher = preview.Fetcher
	}
	return r
}

// since is how recent the knowledge of what can move must be.
func (r *remotes) since() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.expired
}

func (r *remotes) expire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.files)
	r.expired = time.Now()
}

func (r *remotes) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, snap := range r.open {
		snap.Close()
	}
	r.open = nil
}

func (r *remotes) base(ctx context.Context, base remoteBase) (snap *git.CommitSnapshot, err error) {
	if r.fetcher != nil {
		snap, err = r.fetcher.Base(ctx, base.repo, base.ref)
	} else {
		snap, err = r.cache.Base(ctx, base.repo, base.ref)
	}
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.open = append(r.open, snap)
	}
	return snap, err
}

// file returns the content at a URL, and its digest.
func (r *remotes) file(ctx context.Context, address string) ([]byte, string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	d, seen := r.files[address]
	if !seen {
		d.data, d.err = r.download(ctx, address)
		if ctx.Err() == nil {
			r.files[address] = d
		}
	}
	if d.err != nil {
		return nil, "", fmt.Errorf("cannot download %s: %w", showURL(address), d.err)
	}
	return d.data, object.Digest(d.data), nil
}

func (r *remotes) download(ctx context.Context, address string) ([]byte, error) {
	if r.fetcher != nil && r.fetcher.Offline {
		return nil, git.ErrOffline
	}
	timeout := r.cache.Timeout()
	ctx, cancel := context.WithTimeoutCause(ctx, timeout,
		fmt.Errorf("the server did not finish in %s (--git-timeout)", timeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.New("the URL is malformed")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // the wrapper repeats the URL, query and all
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New("the server answered " + response.Status)
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, git.MaxFileSize+1))
	if len(data) > git.MaxFileSize {
		return nil, git.ErrTooLarge
	}
	return data, err
}

// showURL leaves out the parts of a URL that may hold a token.
func showURL(address string) string {
	address, _, _ = strings.Cut(address, "?")
	return redact.URLs(address)
}
