package cosign

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/tuf"
	"github.com/theupdateframework/go-tuf/v2/metadata/fetcher"
	"golang.org/x/sync/singleflight"

	"github.com/weir-gitops/weir/internal/redact"
)

// TrustedRoot has the certificate authorities and the logs' keys of a Sigstore.
type TrustedRoot = root.TrustedRoot

// ParseRoot reads the entry trusted_root.json of a Secret.
func ParseRoot(secret map[string][]byte) (*TrustedRoot, error) {
	const key = "trusted_root.json"
	if len(secret[key]) == 0 {
		return nil, errors.New("the Secret has no " + key)
	}
	parsed, err := root.NewTrustedRootFromJSON(secret[key])
	if err != nil { // The library's error would quote the Secret.
		return nil, errors.New(key + " is not a Sigstore trusted root; make one with: cosign trusted-root create")
	}
	return parsed, nil
}

const (
	// refreshAfter is how often Cosign itself refreshes the root.
	refreshAfter = 24 * time.Hour
	// maxAge lets verification outlast an outage of the repository, but not trust a withdrawn key for ever.
	maxAge = 7 * 24 * time.Hour
	// retryAfter keeps many sources from each waiting for a repository that is down.
	retryAfter = 30 * time.Second
	// fetchTimeout leaves a source most of its default timeout, which is a minute.
	fetchTimeout = 20 * time.Second
)

// RootCache keeps in memory the trusted root of a TUF repository. That is the public Sigstore's, unless the environment
// names another as it would for Cosign. It makes no request until it is asked, and is safe for concurrent use.
type RootCache struct {
	fetch  func() (*TrustedRoot, error)
	flight singleflight.Group

	// These belong to the one call of refresh that is in flight.
	root           *TrustedRoot
	fetched, tried time.Time
	err            error
}

// NewRootCache returns a cache that fetches the root when it is first asked for it.
func NewRootCache(userAgent string) *RootCache {
	return &RootCache{fetch: func() (*TrustedRoot, error) { return fetchRoot(userAgent) }}
}

// Get returns the trusted root. If ctx ends first, the fetch goes on for other callers.
func (c *RootCache) Get(ctx context.Context) (*TrustedRoot, error) {
	refreshed := c.flight.DoChan("", func() (any, error) { return c.refresh() })
	select {
	case result := <-refreshed:
		return result.Val.(*TrustedRoot), result.Err
	case <-ctx.Done():
		return nil, fmt.Errorf("still waiting for Sigstore's trusted root: %w", context.Cause(ctx))
	}
}

func (c *RootCache) refresh() (*TrustedRoot, error) {
	if time.Since(c.fetched) >= refreshAfter && time.Since(c.tried) >= retryAfter {
		var fresh *TrustedRoot
		fresh, c.err = c.fetch()
		c.tried = time.Now()
		if c.err == nil {
			c.root, c.fetched = fresh, c.tried
		}
	}
	if time.Since(c.fetched) >= maxAge {
		return nil, fmt.Errorf("cannot get Sigstore's trusted root: %w", c.err)
	}
	return c.root, nil
}

func fetchRoot(userAgent string) (*TrustedRoot, error) {
	mirror, anchor, err := tufRepository()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	downloads := fetcher.NewDefaultFetcher()
	downloads.SetHTTPUserAgent(userAgent)
	downloads.SetHTTPClient(contextClient{ctx})
	fetched, err := root.FetchTrustedRootWithOptions(&tuf.Options{
		RepositoryBaseURL: mirror, Root: anchor, Fetcher: downloads, DisableLocalCache: true,
	})
	if err != nil {
		return nil, errors.New(redact.URLs(mirror + ": " + err.Error()))
	}
	return fetched, nil
}

// contextClient gives all the requests of a fetch one deadline, for which the library has no option.
type contextClient struct{ ctx context.Context }

func (c contextClient) Do(request *http.Request) (*http.Response, error) {
	return http.DefaultClient.Do(request.WithContext(c.ctx))
}

// tufRepository gives the address of the repository, and the root.json from which trust in it starts.
// TUF_ROOT is a directory that "cosign initialize" has filled. It is only read.
func tufRepository() (mirror string, anchor []byte, err error) {
	mirror, anchorFile, dir := os.Getenv("TUF_MIRROR"), os.Getenv("TUF_ROOT_JSON"), os.Getenv("TUF_ROOT")
	if mirror == "" && dir != "" {
		mirror, err = initializedMirror(dir)
	}
	if err != nil {
		return "", nil, fmt.Errorf("TUF_ROOT: %w", err)
	}
	mirror = cmp.Or(mirror, tuf.DefaultMirror)
	switch {
	case mirror == tuf.DefaultMirror:
		return mirror, tuf.DefaultRoot(), nil
	case anchorFile == "" && dir == "":
		return "", nil, errors.New("TUF_MIRROR needs TUF_ROOT_JSON, the path of the mirror's root.json")
	}
	anchor, err = os.ReadFile(cmp.Or(anchorFile, filepath.Join(dir, tuf.URLToPath(mirror), "root.json")))
	if err != nil {
		return "", nil, fmt.Errorf("cannot read the mirror's root.json; give its path in TUF_ROOT_JSON: %w", errors.Unwrap(err))
	}
	return mirror, anchor, nil
}

// initializedMirror returns the mirror that "cosign initialize" has recorded in a directory, or "".
func initializedMirror(dir string) (string, error) {
	data, err := os.ReadFile(filepath.Join(dir, "remote.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	var remote struct{ Mirror string }
	if json.Unmarshal(data, &remote) != nil || remote.Mirror == "" {
		return "", errors.New("remote.json names no mirror")
	}
	return remote.Mirror, nil
}
