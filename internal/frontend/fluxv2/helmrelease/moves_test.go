package helmrelease

import (
	"errors"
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
	building bool
	manifest *object.Object
}

func (a fakeApp) Building() bool                    { return a.building }
func (a fakeApp) Manifest(object.ID) *object.Object { return a.manifest }

func TestValuesAreMaskedUntilTheirAppShowsThatNoneWasEncrypted(t *testing.T) {
	plain := &object.Object{JSON: []byte(`{"data": {"a": "password"}}`)}
	decrypted := &object.Object{JSON: plain.JSON, SecretPaths: []object.Path{{"data", "a"}}}
	for name, c := range map[string]struct {
		app  fakeApp
		want bool
	}{
		"no app has it":            {fakeApp{}, false},
		"its app has yet to build": {fakeApp{building: true}, true},
		"it is plain in git":       {fakeApp{building: true, manifest: plain}, false},
		"it is encrypted in git":   {fakeApp{manifest: decrypted}, true},
	} {
		if got := mayHaveDecrypted(c.app, object.ID{}); got != c.want {
			t.Errorf("%s: got %t, want %t", name, got, c.want)
		}
	}
}
