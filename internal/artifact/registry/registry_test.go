package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/test/testbed"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func day(n int) time.Time { return time.Date(2024, 1, n, 0, 0, 0, 0, time.UTC) }

type fixture struct {
	*testbed.MemoryRegistry
	t      *testing.T
	config Config
	client *Client
	keys   Keyring
	// host is where the client finds the registry.
	host string
}

func newFixture(t *testing.T, tags ...string) *fixture {
	config := Config{RPS: 10_000, Timeout: time.Minute, CacheDir: t.TempDir()}
	f := &fixture{MemoryRegistry: testbed.StartMemoryRegistry(), t: t, config: config}
	t.Cleanup(f.Close)
	f.host, f.client = f.Host, New(f.config)
	for i, tag := range tags {
		f.push(tag, day(i+1))
	}
	return f
}

func (f *fixture) push(tag string, built time.Time) string {
	digest, err := f.Push(f.t.Context(), "app:"+tag, built)
	check(f.t, err)
	return digest
}

// behind gives the registry another name, and leads every connection to one loopback server.
func (f *fixture) behind(host string, server *httptest.Server) {
	f.t.Cleanup(server.Close)
	f.config.dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}
	if server.TLS != nil {
		f.config.TLS = server.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
		f.config.TLS.ServerName = "example.com" // the name in the test certificate
	}
	f.host, f.client = host, New(f.config)
}

func (f *fixture) try(filter, running string) (choice image.Choice, err error) {
	parsed, err := image.ParseFilter(filter)
	check(f.t, err)
	ref := image.Split(f.host + "/app:" + running)
	unlisted := f.client.Scan(f.t.Context(), ref, f.keys, func(catalog image.Catalog) {
		from := image.Running{Ref: ref, Settled: true}
		choice, err = image.Choose(f.t.Context(), catalog, image.Rule{Filter: parsed}, from, time.Now())
	})
	return choice, errors.Join(unlisted, err)
}

func (f *fixture) chooses(filter, running, want string) image.Choice {
	f.t.Helper()
	choice, err := f.try(filter, running)
	if err != nil || choice.Next.Version() != want {
		f.t.Fatalf("got %+v, %v; want %q", choice, err, want)
	}
	return choice
}

type failure struct {
	RetryAt time.Time
	text    string
}

func (f *fixture) fails(filter, running string, says ...string) failure {
	f.t.Helper()
	choice, err := f.try(filter, running)
	hinted, _ := errors.AsType[*object.HintedError](err)
	for _, part := range says {
		if hinted == nil || !strings.Contains(err.Error()+hinted.Hint, part) || choice.Next != (image.Ref{}) {
			f.t.Fatalf("got %+v, %v; want %q", choice.Next, err, part)
		}
	}
	cause, _ := errors.AsType[*Error](err)
	return failure{cause.RetryAt, err.Error()}
}

func (f *fixture) made(want map[string]int) {
	f.t.Helper()
	if got := f.Take(); !maps.Equal(got, want) {
		f.t.Fatalf("requests: got %v, want %v", got, want)
	}
}

func pathHas(part string) func(testbed.Request) bool {
	return func(r testbed.Request) bool { return strings.Contains(r.URL.Path, part) }
}

// paged lists tags 0.0.1 to 0.0.1001, a hundred to a page.
func paged(failing *atomic.Bool) testbed.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		var page int
		_, _ = fmt.Sscan(r.URL.Query().Get("page"), &page)
		if !strings.HasSuffix(r.URL.Path, "/tags/list") {
			next.ServeHTTP(w, r)
			return
		} else if page == 5 && failing.Load() {
			http.Error(w, "", http.StatusInternalServerError)
			return
		}
		tags := []string{"no tag: x"}
		for n := page*100 + 1; n <= min(page*100+100, 1001); n++ {
			tags = append(tags, fmt.Sprint("0.0.", n))
		}
		if page < 10 {
			w.Header().Set("Link", fmt.Sprintf(`<%s?page=%d>; rel="next"`, r.URL.Path, page+1))
		}
		_ = json.NewEncoder(w).Encode(map[string][]string{"tags": tags})
	}
}

func TestEveryPageOfTagsIsReadOrNone(t *testing.T) {
	f := newFixture(t)
	f.behind("10.0.0.1", httptest.NewTLSServer(f.Gated)) // the library expects plain HTTP of a private address
	var failing atomic.Bool
	f.Set(paged(&failing))
	if choice := f.chooses("semver:*", "0.0.1", "0.0.1001"); len(choice.Candidates) != 1001 {
		t.Errorf("got %d tags", len(choice.Candidates))
	}
	f.made(map[string]int{"GET tags": 11})
	failing.Store(true)
	f.fails("semver:*", "0.0.1", "500 Internal Server Error")
}

func TestAnIndexIsDatedFromARealImage(t *testing.T) {
	f := newFixture(t, "old")
	entry := func(built time.Time, platform string) mutate.IndexAddendum {
		parsed, _ := v1.ParsePlatform(platform)
		oci := mutate.MediaType(testbed.Image(built, platform), types.OCIManifestSchema1)
		oci = mutate.ConfigMediaType(oci, types.OCIConfigJSON)
		return mutate.IndexAddendum{Add: oci, Descriptor: v1.Descriptor{Platform: parsed}}
	}
	put := func(tag string, kind types.MediaType, entries ...mutate.IndexAddendum) string {
		index := mutate.AppendManifests(mutate.IndexMediaType(empty.Index, kind), entries...)
		digest, err := f.Put(t.Context(), "app:"+tag, index)
		check(t, err)
		return digest
	}
	put("docker", types.DockerManifestList, entry(day(20), "linux/s390x"), entry(day(2), "linux/amd64"))
	arm := put("arm", types.OCIImageIndex, entry(day(21), "unknown/unknown"), entry(day(3), "linux/arm64"))
	chart := mutate.ConfigMediaType(testbed.Image(day(22), ""), "application/vnd.cncf.helm.config.v1+json")
	_, err := f.Put(t.Context(), "app:chart", chart)
	check(t, err)
	f.push("epoch", time.Unix(0, 0))
	f.push("buildpack", time.Date(1980, 1, 1, 0, 0, 1, 0, time.UTC))

	var got []string
	for _, c := range f.chooses("*", "old@"+f.push("old", day(1)), "arm@"+arm).Candidates {
		got = append(got, c.Tag+" "+string(c.Verdict))
	}
	want := "arm chosen, docker passed, old current, buildpack unusable, chart unusable, epoch unusable"
	if strings.Join(got, ", ") != want {
		t.Errorf("got %v", got)
	}
}

func TestALabelDatesAnImageOnlyIfAskedTo(t *testing.T) {
	f := newFixture(t, "a")
	labels := map[string]string{"org.opencontainers.image.created": "2024-02-01T00:00:00Z"}
	labelled, err := mutate.Config(testbed.Image(time.Unix(0, 0), ""), v1.Config{Labels: labels})
	check(t, err)
	_, err = f.Put(t.Context(), "app:b", labelled)
	check(t, err)
	f.chooses("*", "a", "")
	f.config.UseLabels = []string{"*/app"}
	f.client = New(f.config)
	f.chooses("*", "a", "b")
}

func TestWhatHasBeenSeenIsNotFetchedAgain(t *testing.T) {
	f := newFixture(t, "a", "b", "c", "d", "e")
	f.chooses("*", "e", "")
	f.made(map[string]int{"GET tags": 1, "GET manifests": 5, "GET blobs": 5})
	f.client = New(f.config)
	f.chooses("*", "e", "")
	f.made(map[string]int{"GET tags": 1})

	_, err := f.Put(t.Context(), "app:alias", testbed.Image(day(5), "app:e"))
	check(t, err)
	f.chooses("*", "e", "")
	f.made(map[string]int{"GET tags": 1, "GET manifests": 1})

	f.push("alias", day(4)) // the chosen tag is always looked at again
	f.chooses("*", "d", "e")
	f.Take()
	check(t, f.Delete("app:e"))
	f.push("other", day(2))
	f.chooses("o*", "other", "")
	f.chooses("*", "e", "") // the date of a deleted tag is remembered, whoever has scanned since
	check(t, f.Delete("app:other"))
	f.Take()

	files, _ := filepath.Glob(filepath.Join(f.config.CacheDir, "registry", "*"))
	check(t, os.WriteFile(files[0], []byte(`{"format":1,"names":{"a`), 0o600))
	f.chooses("*", "d", "")
	f.made(map[string]int{"GET tags": 1, "GET manifests": 5, "GET blobs": 5})
}

func TestOldTagsAreRecheckedRarely(t *testing.T) {
	f := newFixture(t, "old")
	f.push("new", time.Now())
	for _, c := range []struct {
		after time.Duration
		heads int
	}{{0, 0}, {30 * time.Minute, 0}, {3 * time.Hour, 1}, {6 * 24 * time.Hour, 1}, {15 * 24 * time.Hour, 2}} {
		check(t, f.client.Scan(t.Context(), image.Split(f.host+"/app"), Keyring{}, func(scanned image.Catalog) {
			scanned.(*catalog).now = time.Now().Add(c.after)
			_, err := scanned.Describe(t.Context(), scanned.Tags(), false)
			check(t, err)
		}))
		if got := f.Take()["HEAD manifests"]; got != c.heads {
			t.Errorf("after %s: %d rechecked, want %d", c.after, got, c.heads)
		}
	}
}

func TestTheCacheIsBoundedAndMayBeUnwritable(t *testing.T) {
	f := newFixture(t, "a", "b")
	f.client.cache.limit = 5000
	for i := range 20 {
		_, err := f.Push(t.Context(), fmt.Sprint(i, "/app:a"), day(1))
		check(t, err)
		f.host = fmt.Sprint(f.Host, "/", i)
		f.chooses("*", "a", "")
	}
	files, _ := os.ReadDir(filepath.Join(f.config.CacheDir, "registry"))
	size := int64(0)
	for _, file := range files {
		info, _ := file.Info()
		size += info.Size()
	}
	if size == 0 || size > f.client.cache.limit {
		t.Errorf("the cache holds %d bytes", size)
	}

	f.config.CacheDir = filepath.Join(f.config.CacheDir, "registry", files[0].Name())
	f.host, f.client = f.Host, New(f.config)
	f.chooses("*", "a", "b")
	if f.client.CacheFault() == nil {
		t.Error("a cache that cannot be written is not reported")
	}
}

func TestAHostThatAsksForAPauseGetsOne(t *testing.T) {
	f := newFixture(t, "a", "b", "c", "d")
	f.Set(testbed.Only(pathHas("/manifests/d"), func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", "600")
		http.Error(w, `{"errors":[{"code":"TOOMANYREQUESTS","message":"pull limit\nreached"}]}`, http.StatusTooManyRequests)
	}))
	failure := f.fails("*", "a", "registry "+f.host, "429 Too Many Requests: pull limit reached")
	if time.Until(failure.RetryAt) < 9*time.Minute {
		t.Errorf("it would try again at %s", failure.RetryAt)
	}
	before := f.client.Requests()[f.host]
	f.fails("semver:*", "a", "pull limit reached")
	if after := f.client.Requests()[f.host]; after != before {
		t.Errorf("%d requests during the pause", after-before)
	}
}

func TestPausesGrowThoughTagsCanBeListed(t *testing.T) {
	f := newFixture(t, "a", "b")
	f.Set(testbed.Only(pathHas("/manifests/"), testbed.Answer(http.StatusTooManyRequests)))
	for range 5 {
		f.fails("*", "a", "429")
		f.client.host(f.host).paused.until = time.Now()
	}
	if wait := time.Until(f.fails("*", "a", "429").RetryAt); wait < 16*time.Second {
		t.Errorf("the sixth pause is %s", wait)
	}
}

func TestOneBrokenRepositoryDoesNotCloseItsHost(t *testing.T) {
	f := newFixture(t, "1", "2")
	f.Set(testbed.Only(pathHas("/v2/bad/"), testbed.Answer(http.StatusBadGateway)))
	f.host = f.Host + "/bad"
	for range 5 {
		if failure := f.fails("*", "1", "502"); !failure.RetryAt.IsZero() {
			t.Fatal("the host is paused")
		}
	}
	f.host = f.Host
	f.chooses("semver:*", "1", "2")
}

func TestAnImageIsKnownToBeMissingOnlyIfTagsCanBeRead(t *testing.T) {
	f := newFixture(t, "1")
	for repository, sure := range map[string]bool{"/app:2": true, "/hidden:1": false} {
		_, err := f.client.Digest(t.Context(), image.Split(f.host+repository), Keyring{})
		if err == nil || errors.Is(err, ErrNoSuchImage) != sure {
			t.Errorf("%s: got %v", repository, err)
		}
	}
}

func TestARunningTagThatHasMovedIsLookedAtAgain(t *testing.T) {
	f := newFixture(t, "1.0", "latest")
	f.chooses("semver:*", "latest", "")
	f.push("latest", day(20))
	f.push("1.1", day(10))
	f.chooses("semver:*", "latest", "")
}

func TestATagWhoseManifestIsGoneStopsNothing(t *testing.T) {
	f := newFixture(t, "a", "b", "c")
	f.Set(testbed.Only(pathHas("/manifests/c"), testbed.Answer(http.StatusNotFound)))
	f.chooses("*", "a", "b")
	f.Set(nil)
	f.chooses("*", "a", "c")
}

func TestPlainHTTPAndUnknownCertificatesNeedTheFlag(t *testing.T) {
	for _, secure := range []bool{false, true} {
		f := newFixture(t, "1", "2")
		server := httptest.NewUnstartedServer(f.Gated)
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		if secure {
			server.StartTLS()
		} else {
			server.Start()
		}
		f.behind("192.168.1.1:5000", server)
		f.config.TLS = nil
		f.client = New(f.config)
		f.fails("semver:*", "1", "--registry-insecure-host")
		f.made(map[string]int{})
		f.config.Insecure = []string{f.host}
		f.client = New(f.config)
		f.chooses("semver:*", "1", "2")
	}
}

func TestAnExpiredTokenIsRenewed(t *testing.T) {
	f := newFixture(t, "1", "2")
	var valid atomic.Int32
	f.Set(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		user, password, _ := r.BasicAuth()
		switch token := fmt.Sprint("token-", valid.Load()); {
		case r.URL.Path == "/token" && password == "right" && r.URL.Query().Get("scope") == "repository:app:pull":
			_, _ = fmt.Fprintf(w, `{"token":%q}`, token)
		case r.URL.Path == "/token":
			http.Error(w, fmt.Sprintf(`{"errors":[{"message":"%s may not use %s"}]}`, user, password), http.StatusUnauthorized)
		case r.Header.Get("Authorization") == "Bearer "+token:
			next.ServeHTTP(w, r)
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+f.host+`/token",service="s"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	f.keys.Add("one", []byte(`{"auths":{"`+f.host+`":{"username":"u","password":"hunter2"}}}`), false)
	f.keys.Add("broken", []byte(`{"auths":{"x":{"auth":"hunter2"}}}`), false)
	failure := f.fails("semver:*", "1", "u may not use *** (tried: one, no credentials); broken is not a valid")
	if strings.Contains(failure.text, "hunter2") {
		t.Error(failure)
	}
	f.keys.Add("legacy", []byte(`{"http://`+f.host+`/v1/":{"auth":"dTpyaWdodA=="}}`), true)
	f.chooses("semver:*", "1", "2")
	valid.Add(1)
	f.chooses("semver:*", "1", "2")
}

func TestCredentialsGoOnlyWhereAKubeletWouldSendThem(t *testing.T) {
	for scope, repositories := range map[string][2][]string{
		"https://index.docker.io/v1/": {{"nginx", "docker.io/a/b"}, {"quay.io/nginx"}},
		"docker.io":                   {{"nginx"}, {"docker.io.example.com/a"}},
		"*.example.com":               {{"a.example.com/x"}, {"example.com/x", "a.b.example.com/x", "a.example.com.evil.io/x", "a.example.com:5000/x"}},
		"r.io:5000/team":              {{"r.io:5000/team/app"}, {"r.io/team/app", "r.io:5000/other"}},
	} {
		var keys Keyring
		keys.Add("", fmt.Appendf(nil, `{"auths":{%q:{"username":"u","password":"p"}}}`, scope), false)
		for _, text := range slices.Concat(repositories[:]...) {
			repo, err := name.NewRepository(text)
			check(t, err)
			if got := len(keys.match(repo)) > 0; got != slices.Contains(repositories[0], text) {
				t.Errorf("%s for %s: got %t", scope, text, got)
			}
		}
	}
}

func TestATagInAGlobIsToldFromAPort(t *testing.T) {
	for tagged, patterns := range map[bool][]string{
		true:  {"docker.io/library/nginx:*", "*/web:1.2", "*:latest", "*:1.*", "nginx:1", "r.io:5000/web:v*", "*@sha256:*"},
		false: {"*", "*/web", "r.io:5000/*", "r.io:5000*", "r.io:*/web", "*:*", "[::1]:5000/*", "[fd00::a]/*"},
	} {
		for _, pattern := range patterns {
			if err := (Config{Exclude: []string{pattern}}).CheckGlobs(); (err != nil) != tagged {
				t.Errorf("%s: got %v", pattern, err)
			}
		}
	}
}
