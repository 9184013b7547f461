package testbed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/crypto/bcrypt"
)

// RegistryUser is the one who may use a registry that has a password.
const RegistryUser = "builder"

// Registry is an image registry on loopback.
type Registry struct {
	// Host begins the names of its images.
	Host string
	// Close stops it.
	Close func()

	// direct reaches it past any fault.
	direct []remote.Option
}

// StartDistribution runs the registry that Docker and most others are built on, with a password if one is given.
func StartDistribution(ctx context.Context, dir, password string) (*Registry, error) {
	program, err := exec.LookPath("docker-registry")
	if err != nil {
		return nil, errors.New("docker-registry is missing; install the package of that name")
	}
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	r := &Registry{Host: address}
	files := Files{"config.yml": fmt.Sprintf("version: 0.1\nlog: {level: warn}\nhttp: {addr: %q}\n"+
		"storage: {filesystem: {rootdirectory: %q}, delete: {enabled: true}}\n", address, filepath.Join(dir, "data"))}
	if password != "" {
		hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
		if err != nil {
			return nil, err
		}
		files["htpasswd"] = RegistryUser + ":" + string(hash) + "\n"
		files["config.yml"] += fmt.Sprintf("auth: {htpasswd: {realm: testbed, path: %q}}\n", filepath.Join(dir, "htpasswd"))
		r.direct = append(r.direct, remote.WithAuth(&authn.Basic{Username: RegistryUser, Password: password}))
	}
	if err := files.Write(dir); err != nil {
		return nil, err
	}
	process, err := Start(exec.Command(program, "serve", filepath.Join(dir, "config.yml")),
		filepath.Join(dir, "registry.log"))
	if err != nil {
		return nil, err
	}
	r.Close = func() { process.Stop(syscall.SIGKILL) }
	if err := process.Await(ctx, func() bool { return listening(address) }); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// MemoryRegistry is go-containerregistry's, behind a gate that counts requests and injects faults.
type MemoryRegistry struct {
	*Registry
	Gate
	// Inner is the registry itself, and Gated what its callers reach.
	Inner, Gated http.Handler

	mu     sync.Mutex
	counts map[string]int
}

// StartMemoryRegistry starts an empty registry, which speaks plain HTTP.
func StartMemoryRegistry() *MemoryRegistry {
	m := &MemoryRegistry{Inner: registry.New(registry.Logger(log.New(io.Discard, "", 0))), counts: map[string]int{}}
	m.Gated = http.HandlerFunc(m.count)
	server := httptest.NewServer(m.Gated)
	m.Registry = &Registry{
		Host: server.Listener.Addr().String(),
		Close: func() {
			server.CloseClientConnections()
			server.Close()
		},
		direct: []remote.Option{remote.WithTransport(inProcess{m.Inner})},
	}
	return m
}

func (m *MemoryRegistry) count(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	for _, part := range []string{"tags", "manifests", "blobs"} {
		if strings.Contains(r.URL.Path, "/"+part+"/") {
			m.counts[r.Method+" "+part]++
		}
	}
	m.mu.Unlock()
	m.Serve(w, r, m.Inner)
}

// Take counts the requests since the last call, under "GET tags", "GET manifests", "HEAD manifests" and "GET blobs".
func (m *MemoryRegistry) Take() map[string]int {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts := m.counts
	m.counts = map[string]int{}
	return counts
}

type inProcess struct{ http.Handler }

func (p inProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	if request.Body == nil {
		request.Body = http.NoBody
	}
	recorder := httptest.NewRecorder()
	p.ServeHTTP(recorder, request)
	response := recorder.Result()
	response.Request = request
	return response, nil
}

// Image has no layers. It differs from those of any other time or mark.
func Image(built time.Time, mark string) v1.Image {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: "amd64", Created: v1.Time{Time: built}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Labels: map[string]string{"mark": mark}},
	})
	if err != nil {
		panic(err) // an empty image has nothing to fail on
	}
	return image
}

// Content is an image or an index.
type Content interface {
	remote.Taggable
	partial.Describable
}

// Put pushes content as "repository:tag", and returns its digest.
func (r *Registry) Put(ctx context.Context, tagged string, content Content) (string, error) {
	tag, err := name.NewTag(r.Host + "/" + tagged)
	if err == nil {
		err = remote.Push(tag, content, append(slices.Clip(r.direct), remote.WithContext(ctx))...)
	}
	digest, _ := content.Digest() // it is in memory
	return digest.String(), err
}

// Push pushes a new image as "repository:tag", and returns its digest.
func (r *Registry) Push(ctx context.Context, tagged string, built time.Time) (string, error) {
	return r.Put(ctx, tagged, Image(built, tagged))
}

// Delete takes "repository:tag" out. Distribution takes only "repository@digest".
func (r *Registry) Delete(reference string) error {
	ref, err := name.ParseReference(r.Host + "/" + reference)
	if err != nil {
		return err
	}
	return remote.Delete(ref, r.direct...)
}
