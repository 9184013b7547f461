package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/object"
)

// session reads one repository with one set of credentials. It is kept while it works, with its token.
type session struct {
	repo   name.Repository
	key    key
	puller *remote.Puller
	// used is guarded by the client's lock.
	used time.Time
}

// authorised makes a request in the session that last worked, or if that is refused, in a new one.
func (c *Client) authorised(
	ctx context.Context, ref image.Ref, keys Keyring, request func(*session) error,
) (*session, error) {
	repo, err := name.NewRepository(ref.Repository())
	if err != nil {
		return nil, err
	}
	if reason := c.Excludes(ref); reason != "" {
		return nil, errors.New(reason)
	}
	id := object.Digest(fmt.Append(nil, repo, keys.match(repo)))
	if s := c.recall(id); s != nil {
		err := request(s)
		if err == nil {
			return s, nil
		}
		// Registries do not agree on how to answer an expired token, so no session outlives a failure.
		c.drop(id)
		failure := s.explain(err)
		if !failure.Refused() {
			return nil, failure.hinted()
		}
	}
	s, err := c.login(ctx, repo, keys, request)
	if err == nil {
		c.keep(id, s)
	}
	return s, err
}

// login makes a request with each of the credentials in turn, as a kubelet would, until one is let in.
func (c *Client) login(
	ctx context.Context, repo name.Repository, keys Keyring, request func(*session) error,
) (*session, error) {
	var refusal *Error
	var tried []string
	h, notes := c.host(repo.RegistryStr()), slices.Clone(keys.Faults)
	for k, err := range c.keys(ctx, repo, h, keys.match(repo)) {
		if err != nil {
			notes = append(notes, err.Error())
			continue
		}
		s := &session{repo: repo, key: k}
		err = s.open(ctx, h)
		if err == nil {
			err = request(s)
		}
		if err == nil {
			return s, nil
		}
		failure := s.explain(err)
		if !failure.Refused() {
			return nil, failure.hinted()
		}
		tried = append(tried, k.source)
		if refusal == nil || failure.status == http.StatusNotFound {
			refusal = failure
		}
	}
	refusal.Cause += " (tried: " + strings.Join(tried, ", ") + ")"
	for _, note := range notes {
		refusal.Cause += "; " + note
	}
	refusal.hint = "Check the image's name, and that the workload or its service account has a pull secret for it, " +
		"or use --docker-config."
	return nil, refusal.hinted()
}

func (c *Client) recall(id string) *session {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.sessions[id]
	if s != nil {
		s.used = time.Now()
	}
	return s
}

func (c *Client) keep(id string, s *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.sessions, func(_ string, old *session) bool { return time.Since(old.used) > time.Hour })
	c.sessions[id], s.used = s, time.Now()
}

func (c *Client) drop(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.sessions, id)
}

func (s *session) open(ctx context.Context, h *host) error {
	auth := authn.Anonymous
	if s.key.auth != (authn.AuthConfig{}) {
		auth = authn.FromConfig(s.key.auth)
	}
	// Given a transport that has logged in, the library adds no retries of its own.
	loggedIn, err := transport.NewWithContext(ctx, s.repo.Registry, auth, h, []string{s.repo.Scope(transport.PullScope)})
	if err == nil {
		s.puller, err = remote.NewPuller(remote.WithTransport(loggedIn))
	}
	return err
}

// tags returns the whole list, sorted. It never returns part of one.
func (s *session) tags(ctx context.Context) ([]string, error) {
	const maxPages, maxTags = 10_000, 500_000
	lister, err := s.puller.Lister(ctx, s.repo)
	var tags []string
	for pages := 0; err == nil && lister.HasNext(); pages++ {
		if pages > maxPages || len(tags) > maxTags {
			return nil, fmt.Errorf("its list of tags goes on past %d pages or %d tags", maxPages, maxTags)
		}
		var page *remote.Tags
		page, err = lister.Next(ctx)
		if err == nil {
			tags = append(tags, page.Tags...)
		}
	}
	if _, malformed := errors.AsType[*json.SyntaxError](err); malformed {
		return nil, errors.New("its answer is not a list of tags, so it may not be a registry")
	}
	if err != nil {
		return nil, err
	}
	slices.Sort(tags)
	return slices.DeleteFunc(slices.Compact(tags), func(tag string) bool { return !image.IsTag(tag) }), nil
}

func (s *session) reference(identifier string) name.Reference {
	if image.IsDigest(identifier) {
		return s.repo.Digest(identifier)
	}
	return s.repo.Tag(identifier)
}

// digest uses HEAD, which Docker Hub does not count as a pull, unless the registry's answer to that lacks the digest.
func (s *session) digest(ctx context.Context, identifier string) (string, error) {
	head, err := s.puller.Head(ctx, s.reference(identifier))
	if err == nil {
		return head.Digest.String(), nil
	}
	_, paused := errors.AsType[*pauseError](err)
	if paused || statusOf(err) != 0 && statusOf(err) != http.StatusMethodNotAllowed {
		return "", err
	}
	manifest, err := s.puller.Get(ctx, s.reference(identifier))
	if err != nil {
		return "", err
	}
	return manifest.Digest.String(), nil
}

// blob reads a blob to its end, which is when the library checks its digest.
func (s *session) blob(ctx context.Context, digest string) ([]byte, error) {
	layer, err := s.puller.Layer(ctx, s.repo.Digest(digest))
	if err != nil {
		return nil, err
	}
	content, err := layer.Compressed()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}
