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
)

const (
	// maxIndex allows for the largest public indexes, which have some tens of MB.
	maxIndex = 512 << 20
	// MaxArchive is ample, since Helm can store no chart much over 1 MB.
	MaxArchive = 32 << 20
	// transferTimeout is for a whole download.
	transferTimeout = 5 * time.Minute
)

// Server is a Helm repository over HTTP, with the way to log in.
type Server struct {
	Address            *url.URL
	Username, Password string
	// PassCredentials sends the password to any other host that the index names.
	PassCredentials bool
	TLS             func() (*tls.Config, error)
	// Timeout is for the first answer to each request.
	Timeout   time.Duration
	UserAgent string
}

// StatusError is an HTTP status other than 200.
type StatusError struct{ Code int }

func (e *StatusError) Error() string {
	return fmt.Sprintf("it answered %d %s", e.Code, http.StatusText(e.Code))
}

// Edition is the ETag and the Last-Modified time of an index. With the zero value, a request is unconditional.
type Edition struct{ etag, modified string }

// Index downloads the index and hands it to store, unless the server says that the last edition is still current.
func (s Server) Index(ctx context.Context, last Edition, store func(write func(io.Writer) error) error) (Edition, error) {
	header := http.Header{}
	if last.etag != "" {
		header.Set("If-None-Match", last.etag)
	} else if last.modified != "" {
		header.Set("If-Modified-Since", last.modified)
	}
	next := last
	err := s.get(ctx, s.Address.JoinPath("index.yaml"), header, func(response *http.Response) error {
		next = Edition{etag: response.Header.Get("ETag"), modified: lastModified(response.Header)}
		return store(func(w io.Writer) error { return copyUpTo(w, response.Body, maxIndex) })
	})
	if refusal, ok := errors.AsType[*StatusError](err); ok && refusal.Code == http.StatusNotModified {
		return last, nil
	}
	return next, err
}

// lastModified returns the Last-Modified header, or "" if that is the current second: another change within the same
// second would go unseen.
func lastModified(header http.Header) string {
	if header.Get("Last-Modified") == header.Get("Date") {
		return ""
	}
	return header.Get("Last-Modified")
}

// Archive downloads a version of a chart. It calls pull if the index says that the chart is in a registry.
func (s Server) Archive(ctx context.Context, chosen IndexEntry, pull func(*url.URL) ([]byte, error)) ([]byte, error) {
	if len(chosen.URLs) == 0 {
		return nil, errors.New("the index gives no URL for it")
	}
	address, err := s.Address.JoinPath("/").Parse(chosen.URLs[0])
	if err != nil {
		return nil, errors.New("the index gives a malformed URL for it")
	}
	if address.Scheme == "oci" { // The registry's own digests are checked in place of the index's.
		return pull(address)
	}
	if address.Host == s.Address.Host && address.RawQuery == "" {
		address.RawQuery = s.Address.RawQuery
	}
	data, err := s.bytes(ctx, address, MaxArchive)
	if err != nil {
		return nil, err
	}
	want := strings.TrimPrefix(chosen.Digest, "sha256:")
	if len(want) == 2*sha256.Size && !strings.EqualFold(want, fmt.Sprintf("%x", sha256.Sum256(data))) {
		return nil, errors.New("the archive does not have the digest that the index gives")
	}
	return data, nil
}

func (s Server) bytes(ctx context.Context, address *url.URL, limit int64) ([]byte, error) {
	var data bytes.Buffer
	err := s.get(ctx, address, http.Header{}, func(response *http.Response) error {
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

func (s Server) get(ctx context.Context, address *url.URL, header http.Header, read func(*http.Response) error) error {
	err := s.exchange(ctx, address, header, read)
	if err == nil {
		return nil
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // The wrapper quotes the URL, and a signed URL has its secret in the query.
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Source != nil {
		err = op.Err // The wrapper names the local port, which would make each failure look new.
	}
	return fmt.Errorf("cannot get %s: %w", withoutSecrets(address.String()), err)
}

func (s Server) exchange(ctx context.Context, address *url.URL, header http.Header, read func(*http.Response) error) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, transferTimeout,
		fmt.Errorf("the download was not over after %s", transferTimeout))
	defer cancel()
	transport := http.DefaultTransport.(*http.Transport).Clone()
	defer transport.CloseIdleConnections()
	transport.ResponseHeaderTimeout = s.Timeout
	// Some servers call an archive gzip-encoded, and Go would then unpack it.
	transport.DisableCompression = !strings.HasSuffix(address.Path, ".yaml")
	transport.TLSClientConfig, err = s.TLS()
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	request.Header = header
	header.Set("User-Agent", s.UserAgent)
	client := &http.Client{Transport: basicAuthTransport{s, transport}}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return &StatusError{response.StatusCode}
	}
	return read(response)
}

// basicAuthTransport sends a repository's password to its own host. With PassCredentials, it also sends it to a host that the
// index names, but never to another host that a redirect leads to.
type basicAuthTransport struct {
	repo Server
	next http.RoundTripper
}

func (l basicAuthTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	own := request.URL.Scheme == l.repo.Address.Scheme && request.URL.Host == l.repo.Address.Host
	redirected := request.Response != nil
	if l.repo.Username+l.repo.Password != "" && (own || l.repo.PassCredentials && !redirected) {
		request = request.Clone(request.Context())
		request.SetBasicAuth(l.repo.Username, l.repo.Password)
	}
	return l.next.RoundTrip(request)
}
