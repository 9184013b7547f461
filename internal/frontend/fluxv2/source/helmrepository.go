package source

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
)

// indexFetcher is the fetcher of a HelmRepository, and the way to its charts.
type indexFetcher struct {
	*helmRepository
	sources *Sources
}

func (f *indexFetcher) isOCI() bool { return f.Spec.Type == sourcev1.HelmRepositoryTypeOCI }

func (f *indexFetcher) address() (*url.URL, *toolkit.Failure) {
	address, err := url.Parse(f.Spec.URL)
	switch {
	case err != nil || address.Host == "" || !slices.Contains([]string{"http", "https", "oci"}, address.Scheme):
		return nil, toolkit.Stall(sourcev1.URLInvalidReason,
			errors.New("spec.url must be like https://host/path or oci://host/path"))
	case f.isOCI() != (address.Scheme == "oci"):
		return nil, toolkit.Stall(sourcev1.URLInvalidReason,
			errors.New("an oci:// URL needs spec.type: oci, and no other may have it"))
	}
	return address, nil
}

func (f *indexFetcher) check() *toolkit.Failure {
	_, failure := f.address()
	return failure
}

// server returns the address, login and certificates of a repository that is served over HTTP.
func (f *indexFetcher) server(ctx context.Context) (chart.Server, error) {
	address, failure := f.address()
	if failure != nil {
		return chart.Server{}, failure
	}
	login, errLogin := f.sources.secret(ctx, &f.Head, f.Spec.SecretRef)
	keys, errKeys := f.sources.secret(ctx, &f.Head, f.Spec.CertSecretRef)
	if f.Spec.CertSecretRef == nil { // Flux once had them beside the login.
		keys = map[string][]byte{"ca.crt": login["caFile"], "tls.crt": login["certFile"], "tls.key": login["keyFile"]}
	}
	connections, errTLS := certificates(keys).transport(nil)
	if err := cmp.Or(errLogin, errKeys, errTLS); err != nil {
		return chart.Server{}, toolkit.Fail(sourcev1.AuthenticationFailedReason, err)
	}

	server := chart.Server{
		Address: address, PassCredentials: f.Spec.PassCredentials, UserAgent: f.sources.env.UserAgent,
		TLS: func() (*tls.Config, error) { return connections.TLSClientConfig.Clone(), nil },
	}
	server.Username, server.Password = basicLogin(login)
	if user := address.User; user != nil && server.Password == "" {
		server.Username = user.Username()
		server.Password, _ = user.Password()
	}
	address.User = nil
	return server, nil
}

func (f *indexFetcher) fetch(ctx context.Context, previous *Artifact) (*Artifact, error) {
	ctx, cancel := withTimeout(ctx, f.Spec.Timeout)
	defer cancel()
	server, err := f.server(ctx)
	if err != nil {
		return nil, err
	}
	a := &Artifact{identity: f.Spec.URL, stamp: fmt.Sprintln(f.UID, f.Generation)}
	continues := previous != nil && previous.stamp == a.stamp
	if continues {
		a.edition = previous.edition
	}

	var index *artifact.Blob
	a.edition, err = server.Index(ctx, a.edition, func(write func(io.Writer) error) (err error) {
		index, err = f.sources.blobs.Write(write)
		return err
	})
	switch {
	case err != nil:
		return nil, explainHTTP(timedOut(ctx, err))
	case continues && (index == nil || previous.Head.Commit == index.Sum && previous.edition == a.edition):
		return previous, nil
	case index == nil:
		return nil, errors.New("it answered 304 Not Modified, unasked")
	}
	if err := chart.CheckIndex(index.Open); err != nil {
		return nil, toolkit.Fail(sourcev1.IndexationFailedReason, err)
	}
	a.Revision = "sha256:" + index.Sum
	a.Head = parseRevision(a.Revision)
	a.setArchive(f.sources.blobs, index)
	return a, nil
}

func explainHTTP(err error) error {
	refusal, is := errors.AsType[*chart.StatusError](err)
	if is && (refusal.Code == http.StatusUnauthorized || refusal.Code == http.StatusForbidden) {
		return toolkit.Fail(sourcev1.AuthenticationFailedReason,
			fmt.Errorf("%w; check the login in the HelmRepository's spec.secretRef", err))
	}
	return err
}

// restore takes the index as it is now, since a server keeps no earlier one.
func (f *indexFetcher) restore(ctx context.Context, _ string) (*Artifact, error) {
	return f.fetch(ctx, nil)
}

// offer is a version of a chart that can be downloaded.
type offer struct {
	version string
	// identity changes with its content, if the repository says so.
	identity string
	download func(context.Context) ([]byte, error)
	// verified says whose signature it has, if that was asked for.
	verified string
}

// choose finds a version of a chart. The index is nil if it has yet to be fetched, and the verifier if no signature is wanted.
func (f *indexFetcher) choose(ctx context.Context, index *Artifact, chartName, version string, signers *verifier) (offer, error) {
	address, failure := f.address()
	if failure != nil {
		return offer{}, failure
	} else if f.isOCI() {
		return f.chooseTag(ctx, f.access(), address.JoinPath(chartName), version, signers)
	}

	var err error
	if index == nil {
		index, err = f.fetch(ctx, nil)
	}
	if err != nil {
		return offer{}, err
	}
	blob, err := index.archive()
	if err != nil {
		return offer{}, err
	}
	chosen, err := chart.Choose(blob.Open, chartName, version)
	if err != nil {
		return offer{}, toolkit.Stall(chartReferenceReason, err)
	}
	download := func(ctx context.Context) ([]byte, error) { return f.download(ctx, chosen) }
	return offer{version: chosen.Version, download: download}, nil
}

func (f *indexFetcher) download(ctx context.Context, chosen chart.IndexEntry) ([]byte, error) {
	ctx, cancel := withTimeout(ctx, f.Spec.Timeout)
	defer cancel()
	server, err := f.server(ctx)
	if err != nil {
		return nil, err
	}
	data, err := server.Archive(ctx, chosen, func(address *url.URL) ([]byte, error) {
		access := Access{From: &f.Head, Certificates: f.Spec.CertSecretRef}
		if address.Host == server.Address.Host || f.Spec.PassCredentials {
			access.Secret = f.Spec.SecretRef
		}
		found, err := f.locate(ctx, access, chart.Reference(address, chosen.Version), nil)
		if err != nil {
			return nil, err
		}
		return found.download(ctx)
	})
	if err != nil {
		return nil, explainHTTP(timedOut(ctx, err))
	}
	return data, nil
}

func (f *indexFetcher) access() Access {
	return Access{
		From: &f.Head, Secret: f.Spec.SecretRef, Certificates: f.Spec.CertSecretRef,
		Provider: f.Spec.Provider, MatchesManifest: f.matchesManifest,
	}
}

// matchesManifest reports whether a manifest agrees with the spec in every field that decides where a login is sent.
func (f *indexFetcher) matchesManifest(manifest []byte) bool {
	var inGit sourcev1.HelmRepository
	err := json.Unmarshal(manifest, &inGit)
	return err == nil && inGit.Spec.URL == f.Spec.URL &&
		inGit.Spec.Provider == f.Spec.Provider &&
		inGit.Spec.Insecure == f.Spec.Insecure &&
		reflect.DeepEqual(inGit.Spec.CertSecretRef, f.Spec.CertSecretRef)
}

// inRegistry logs in to the registry of an OCI reference, and calls work within spec.timeout.
func (f *indexFetcher) inRegistry(
	ctx context.Context, access Access, artifact string, work func(name.Reference, []remote.Option) error,
) error {
	ctx, cancel := withTimeout(ctx, f.Spec.Timeout)
	defer cancel()
	var options []name.Option
	if f.Spec.Insecure {
		options = append(options, name.Insecure)
	}
	ref, err := name.ParseReference(artifact, options...)
	if err != nil {
		return toolkit.Stall(chartReferenceReason, err)
	}
	return f.sources.WithRegistry(ctx, access, ref.Context(), func(options []remote.Option) error {
		if err := work(ref, options); err != nil {
			return timedOut(ctx, err)
		}
		return nil
	})
}

func (f *indexFetcher) chooseTag(
	ctx context.Context, access Access, address *url.URL, wanted string, signers *verifier,
) (offer, error) {
	version, err := chart.ChooseTag(wanted, func() (tags []string, err error) {
		repository := chart.Reference(address, name.DefaultTag)
		err = f.inRegistry(ctx, access, repository, func(ref name.Reference, options []remote.Option) error {
			tags, err = remote.List(ref.Context(), options...)
			return err
		})
		return tags, err
	})
	if err != nil {
		return offer{}, err
	}
	found, err := f.locate(ctx, access, chart.Reference(address, version), signers)
	found.version = version
	return found, err
}

// locate returns the offer for an OCI reference. It makes no request unless there is a signature to check. In that case
// the download is by the digest that has been verified.
func (f *indexFetcher) locate(ctx context.Context, access Access, artifact string, signers *verifier) (found offer, err error) {
	found.download = func(ctx context.Context) (data []byte, err error) {
		err = f.inRegistry(ctx, access, artifact, func(ref name.Reference, options []remote.Option) error {
			data, err = pullChart(ref, options)
			return err
		})
		return data, err
	}
	if signers == nil {
		return found, nil
	}
	err = f.inRegistry(ctx, access, artifact, func(ref name.Reference, options []remote.Option) error {
		manifest, err := remote.Get(ref, options...)
		if err != nil {
			return err
		}
		exact := ref.Context().Digest(manifest.Digest.String())
		if err := signers.verify(ctx, "version "+ref.Identifier(), exact, options); err != nil {
			return err
		}
		artifact, found.identity = exact.String(), exact.DigestStr()
		found.verified = "verified signature of version " + strings.ReplaceAll(ref.Identifier(), "_", "+")
		return nil
	})
	return found, err
}

func pullChart(ref name.Reference, options []remote.Option) ([]byte, error) {
	image, err := remote.Image(ref, options...)
	if err != nil {
		return nil, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(manifest.Layers, func(layer v1.Descriptor) bool { return chart.IsLayer(string(layer.MediaType)) })
	if i < 0 {
		return nil, fmt.Errorf("%s is not a chart", ref)
	}
	content, err := openLayer(image, manifest.Layers[i], chart.MaxArchive)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}
