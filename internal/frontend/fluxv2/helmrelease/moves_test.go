package helmrelease

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/kustomization"
	"github.com/weir-gitops/weir/internal/object"
)

func TestTimeWithNoLeaderDoesNotCountAsWaitingForTheNeighbours(t *testing.T) {
	noLeader := errors.New("no leader")
	for name, c := range map[string]struct {
		leaderAfter, settlesAfter time.Duration
		want                      error
	}{
		"they settle":                      {0, time.Second, nil},
		"they take too long":               {0, time.Hour, nil},
		"there is no leader":               {time.Hour, time.Hour, noLeader},
		"a new leader has built them":      {8 * time.Second, 9 * time.Second, nil},
		"a new leader has only just begun": {9 * time.Second, 12 * time.Second, noLeader},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			got := awaitMove(t.Context(), func() (bool, error) {
				if time.Since(began) < c.leaderAfter {
					return true, noLeader
				}
				return time.Since(began) < c.settlesAfter, nil
			})
			if !errors.Is(got, c.want) {
				t.Errorf("%s: got %v, want %v", name, got, c.want)
			}
		})
	}
}

// fakeApp is a Kustomization with at most one manifest.
type fakeApp struct {
	kustomization.Facts
	usesSecrets bool
	manifest    *object.Object
}

func (a fakeApp) UsesSecrets() bool                 { return a.usesSecrets }
func (a fakeApp) Manifest(object.ID) *object.Object { return a.manifest }

func TestValuesAreMaskedUntilTheirAppShowsThatNoneWasEncrypted(t *testing.T) {
	plain := &object.Object{JSON: []byte(`{"data": {"a": "password"}}`)}
	decrypted := &object.Object{JSON: plain.JSON, SecretPaths: []object.Path{{"data", "a"}}}
	for name, c := range map[string]struct {
		app  fakeApp
		want bool
	}{
		"no app has it":          {fakeApp{}, false},
		"its app has no build":   {fakeApp{usesSecrets: true}, true},
		"it is plain in git":     {fakeApp{usesSecrets: true, manifest: plain}, false},
		"it is encrypted in git": {fakeApp{manifest: decrypted}, true},
	} {
		if got := mayHaveDecrypted(c.app, object.ID{}); got != c.want {
			t.Errorf("%s: got %t, want %t", name, got, c.want)
		}
	}
}

func TestInlineValuesAreMaskedWhileTheirAppHasNoBuild(t *testing.T) {
	const text = `{"spec": {"values": {"db": {"password": "hunter2", "user": "postgres", "port": 5432}}}}`
	var o helmRelease
	if err := json.Unmarshal([]byte(text), &o); err != nil {
		t.Fatal(err)
	}
	decrypted := &object.Object{JSON: []byte(text), SecretPaths: []object.Path{{"spec", "values", "db", "password"}}}
	for name, c := range map[string]struct {
		app  fakeApp
		want []string
	}{
		"its app uses no secret": {fakeApp{}, nil},
		"its app has no build":   {fakeApp{usesSecrets: true}, []string{"hunter2", "postgres"}},
		"its app has a build":    {fakeApp{usesSecrets: true, manifest: decrypted}, []string{"hunter2"}},
	} {
		if got := slices.Sorted(slices.Values(inlineSecrets(c.app, &o))); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
