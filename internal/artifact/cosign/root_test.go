package cosign

import (
	"context"
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sigstore/sigstore-go/pkg/tuf"

	"github.com/weir-gitops/weir/test/testbed/sigstore"
)

func TestABadRootInASecretIsNotQuoted(t *testing.T) {
	_, err := ParseRoot(map[string][]byte{"root.json": []byte("{}")})
	fails(t, err, "has no trusted_root.json")
	_, err = ParseRoot(map[string][]byte{"trusted_root.json": []byte("hunter2")})
	fails(t, err, "is not a Sigstore trusted root")
	if strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the error quotes the Secret: %v", err)
	}
}

func TestTheRootComesFromTheMirrorThatTheEnvironmentNames(t *testing.T) {
	trusted, artifact, dir := sigstore.New(), newArtifact(t), t.TempDir()
	check(t, sigstore.Signature{Sigstore: trusted, Issuer: issuer, Subject: subject}.Push(artifact))
	repository, anchor := trusted.Mirror()
	_, otherAnchor := trusted.Mirror()
	server := httptest.NewServer(repository)
	defer server.Close()
	write := func(name string, data []byte) string {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, data, 0o600))
		return path
	}
	good, bad := write(tuf.URLToPath(server.URL)+"/root.json", anchor), write("other.json", otherAnchor)
	write("remote.json", []byte(`{"mirror": "`+server.URL+`"}`))
	withLogin := strings.Replace(server.URL, "//", "//me:hunter2@", 1)

	for name, c := range map[string]struct{ mirror, anchor, dir, want string }{
		"a mirror":        {server.URL, good, "", ""},
		"another's root":  {server.URL, bad, "", "not enough signatures"},
		"no root":         {server.URL, "", "", "TUF_MIRROR needs TUF_ROOT_JSON"},
		"a missing root":  {server.URL, good + "x", "", "no such file"},
		"a wrong address": {withLogin + "/x", good, "", "404"},
		"a directory":     {server.URL, "", dir, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("TUF_MIRROR", c.mirror)
			t.Setenv("TUF_ROOT_JSON", c.anchor)
			t.Setenv("TUF_ROOT", c.dir)
			root, err := NewRootCache("test").Get(t.Context())
			fails(t, err, c.want)
			if err == nil {
				check(t, Verify(artifact, Keyless{Root: root}, nil))
			} else if strings.Contains(err.Error(), "hunter2") {
				t.Errorf("the error has the password: %v", err)
			}
		})
	}

	// These only choose, so that a fault cannot lead to a request.
	t.Setenv("TUF_MIRROR", "")
	for dir, want := range map[string]string{dir: server.URL, t.TempDir(): tuf.DefaultMirror, "": tuf.DefaultMirror} {
		t.Setenv("TUF_ROOT", dir)
		mirror, anchor, err := tufRepository()
		if mirror != want || len(anchor) == 0 || err != nil {
			t.Errorf("with TUF_ROOT=%s, got %s and %v, want %s", dir, mirror, err, want)
		}
	}
}

func TestTheRootIsKeptForADayAndThroughAWeeksOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fetches int
		var outage error
		cache := &RootCache{fetch: func() (*TrustedRoot, error) {
			fetches++
			time.Sleep(time.Second)
			return &TrustedRoot{}, outage
		}}
		// A caller that gives up does not spoil the fetch for the next.
		hurried, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := cache.Get(hurried)
		fails(t, err, "still waiting")

		_, err = cache.Get(t.Context())
		check(t, err)

		down := errors.New("down")
		for i, step := range []struct {
			after   time.Duration
			outage  error
			fetches int
			want    string
		}{
			{23 * time.Hour, nil, 1, ""},
			{time.Hour, nil, 2, ""},
			{refreshAfter, down, 3, ""},
			{time.Second, down, 3, ""},
			{maxAge, down, 4, "down"},
			{time.Second, nil, 4, "down"},
			{retryAfter, nil, 5, ""},
		} {
			outage = step.outage
			time.Sleep(step.after)
			_, err := cache.Get(t.Context())
			fails(t, err, step.want)
			if fetches != step.fetches {
				t.Errorf("step %d: got %d fetches, want %d", i, fetches, step.fetches)
			}
		}
	})
}
