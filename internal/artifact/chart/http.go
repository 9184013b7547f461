package chart

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

// maxValuesFile is the largest values file that is read from a URL.
const maxValuesFile = 4 << 20

// index is a repository's index.yaml, kept on disk.
type index struct {
	file, digest string
	edition      Edition
}

func (i index) open() (*os.File, error) { return os.Open(i.file) }

func (s *Store) server(repo repository) Server {
	return Server{
		Address: repo.address, Username: repo.Username, Password: repo.Password, PassCredentials: repo.PassCredentials,
		TLS: repo.tls, Timeout: s.config.Registry.Timeout, UserAgent: s.config.Registry.UserAgent,
	}
}

// listIndex returns a chart's versions in its repository's index. It reads the index again only if that has changed.
func (s *Store) listIndex(ctx context.Context, repo repository, ref Ref, since time.Time, last listing) (listing, error) {
	valid := func(last result[index]) bool { return last.since(since) && (last.err != nil || touch(last.value.file)) }
	key := Ref{Repository: ref.Repository, Login: ref.Login}
	found, err := s.indexes.get(ctx, key, valid, func(last index) (index, error) {
		name := fmt.Sprintf("index-%x", sha256.Sum256(fmt.Append(nil, key)))
		return s.downloadIndex(ctx, repo, name, last)
	})
	if err != nil || found.digest == last.indexDigest {
		return last, err
	}
	offers, err := readIndex(found.open, ref.Name)
	return listing{offers, found.digest}, err
}

// downloadIndex stores a repository's index under a name, unless the server says that last is still current.
func (s *Store) downloadIndex(ctx context.Context, repo repository, name string, last index) (index, error) {
	if !touch(last.file) {
		last = index{}
	}
	next := last
	var err error
	next.edition, err = s.server(repo).Index(ctx, last.edition, func(write func(io.Writer) error) (err error) {
		hash := sha256.New()
		next.file, err = s.disk.write(name, func(w io.Writer) error { return write(io.MultiWriter(w, hash)) })
		next.digest = string(hash.Sum(nil))
		return err
	})
	return next, hintHTTP(err)
}

func (s *Store) archive(ctx context.Context, repo repository, login Login, chosen IndexEntry) ([]byte, error) {
	data, err := s.server(repo).Archive(ctx, chosen, func(address *url.URL) ([]byte, error) {
		return s.pull(ctx, repo, login, address, chosen.Version)
	})
	return data, hintHTTP(err)
}

// URL reads a small file, with no credentials but those in its address.
func (s *Store) URL(ctx context.Context, address string) ([]byte, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, errors.New("it is not an http:// or https:// URL")
	}
	return s.server(repository{address: parsed}).bytes(ctx, parsed, maxValuesFile)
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
