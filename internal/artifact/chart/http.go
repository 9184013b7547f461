package chart

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
)

const (
	// The largest public indexes have some tens of MB, and Helm can store no chart much over 1 MB.
	maxIndex, maxArchive, maxValues = 512 << 20, 32 << 20, 4 << 20
	// transferTimeout is for a whole download. Its first answer has the shorter time of a request to a registry.
	transferTimeout = 5 * time.Minute
)

// index is a repository's, on disk.
type index struct {
	file, digest   string
	etag, modified string
}

// StatusError is a server's refusal.
type StatusError struct{ Code int }

func (e *StatusError) Error() string {
	return fmt.Sprintf("it answered %d %s", e.Code, http.StatusText(e.Code))
}

// indexed reads the index again only if it has changed.
func (s *Store) indexed(ctx context.Context, repo repository, ref Ref, since time.Time, last listing) (listing, error) {
	stands := func(i index, err error, recent bool) bool { return recent && (err != nil || touch(i.file)) }
	key := Ref{Repository: ref.Repository, Login: ref.Login}
	found, err := s.indexes.get(ctx, key, since, stands, func(last index) (index, error) {
		return s.index(ctx, repo, fmt.Sprintf("index-%x", sha256.Sum256(fmt.Append(nil, key))), last)
	})
	if err != nil || found.digest == last.index {
		return last, err
	}
	offers, err := readIndex(found.file, ref.Name)
	return listing{offers, found.digest}, err
}

func (s *Store) index(ctx context.Context, repo repository, name string, last index) (index, error) {
	header := http.Header{}
	if touch(last.file) && last.etag != "" {
		header.Set("If-None-Match", last.etag)
	} else if touch(last.file) && last.modified != "" {
		header.Set("If-Modified-Since", last.modified)
	}
	next := last
	err := s.get(ctx, repo, repo.address.JoinPath("index.yaml"), header, func(response *http.Response) (err error) {
		hash := sha256.New()
		next.file, err = s.disk.write(name, func(w io.Writer) error {
			return copyUpTo(io.MultiWriter(w, hash), response.Body, maxIndex)
		})
		next.digest, next.etag, next.modified = string(hash.Sum(nil)), response.Header.Get("ETag"), settled(response.Header)
		return err
	})
	if refusal, ok := errors.AsType[*StatusError](err); ok && refusal.Code == http.StatusNotModified {
		return last, nil
	}
	return next, hintHTTP(err)
}

// settled is the time of the last change, unless another in the same second could have the same.
func settled(header http.Header) string {
	if header.Get("Last-Modified") == header.Get("Date") {
		return ""
	}
	return header.Get("Last-Modified")
}

func (s *Store) archive(ctx context.Context, repo repository, login Login, chosen offer) ([]byte, error) {
	if len(chosen.URLs) == 0 {
		return nil, errors.New("the index gives no URL for it")
	}
	address, err := repo.address.JoinPath("/").Parse(chosen.URLs[0])
	if err != nil {
		return nil, errors.New("the index gives a malformed URL for it")
	}
	if address.Scheme == "oci" { // the registry's own digests are checked in place of the index's
		return s.pull(ctx, repo, login, address, chosen.Version)
	}
	if address.Host == repo.address.Host && address.RawQuery == "" {
		address.RawQuery = repo.address.RawQuery
	}
	data, err := s.bytes(ctx, repo, address, maxArchive)
	if err != nil {
		return nil, hintHTTP(err)
	}
	want := strings.TrimPrefix(chosen.Digest, "sha256:")
	if len(want) == 2*sha256.Size && !strings.EqualFold(want, fmt.Sprintf("%x", sha256.Sum256(data))) {
		return nil, errors.New("the archive does not have the digest that the index gives")
	}
	return data, nil
}

// URL reads a small file, with no credentials but those in its address.
func (s *Store) URL(ctx context.Context, address string) ([]byte, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, errors.New("it is not an http:// or https:// URL")
	}
	return s.bytes(ctx, repository{address: parsed}, parsed, maxValues)
}

func (s *Store) bytes(ctx context.Context, repo repository, address *url.URL, limit int64) ([]byte, error) {
	var data bytes.Buffer
	err := s.get(ctx, repo, address, http.Header{}, func(response *http.Response) error {
		err := copyUpTo(&data, response.Body, limit)
		if git.IsLFSPointer(data.Bytes()) {
			return git.ErrLFSPointer
		}
		return err
	})
	return data.Bytes(), err
}

func copyUpTo(w io.Writer, r io.Reader, limit int64) error {
	n, err := io.Copy(w, io.LimitReader(r, limit+1))
	if n > limit {
		return fmt.Errorf("it is larger than %d MiB", limit>>20)
	}
	return err
}

func (s *Store) get(
	ctx context.Context, repo repository, address *url.URL, header http.Header, read func(*http.Response) error,
) error {
	err := s.exchange(ctx, repo, address, header, read)
	if err == nil {
		return nil
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // a signed URL has its secret in the query
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Source != nil {
		err = op.Err // or the local port would make each failure look new
	}
	return fmt.Errorf("cannot get %s: %w", withoutSecrets(address.String()), err)
}

func (s *Store) exchange(
	ctx context.Context, repo repository, address *url.URL, header http.Header, read func(*http.Response) error,
) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, transferTimeout,
		fmt.Errorf("the download was not over after %s", transferTimeout))
	defer cancel()
	transport := http.DefaultTransport.(*http.Transport).Clone()
	defer transport.CloseIdleConnections()
	transport.ResponseHeaderTimeout = s.config.Registry.Timeout
	// Some servers call an archive gzip-encoded, and Go would then unpack it.
	transport.DisableCompression = !strings.HasSuffix(address.Path, ".yaml")
	transport.TLSClientConfig, err = repo.tls()
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	request.Header = header
	header.Set("User-Agent", s.config.Registry.UserAgent)
	response, err := (&http.Client{Transport: loggingIn{repo, transport}}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return &StatusError{response.StatusCode}
	}
	return read(response)
}

// loggingIn sends a repository's password to its own host, and to no other that an index or a redirect leads to.
type loggingIn struct {
	repo repository
	next http.RoundTripper
}

func (l loggingIn) RoundTrip(request *http.Request) (*http.Response, error) {
	own := request.URL.Scheme == l.repo.address.Scheme && request.URL.Host == l.repo.address.Host
	if l.repo.Username+l.repo.Password != "" && (own || l.repo.PassCredentials && request.Response == nil) {
		request = request.Clone(request.Context())
		request.SetBasicAuth(l.repo.Username, l.repo.Password)
	}
	return l.next.RoundTrip(request)
}

func hintHTTP(err error) error {
	refusal, ok := errors.AsType[*StatusError](err)
	if ok && (refusal.Code == http.StatusUnauthorized || refusal.Code == http.StatusForbidden) {
		return &object.HintedError{
			Err:  err,
			Hint: "Give a username and password in chart.chartPullSecret, or in the file of --helm-repositories.",
		}
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return &object.HintedError{Err: err, Hint: "Give its caFile in the file of --helm-repositories."}
	}
	return err
}
