package ledger

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func asSecret(t *testing.T, packed []byte) *kube.Live {
	encoded := base64.StdEncoding.EncodeToString(packed)
	data, err := json.Marshal(map[string]map[string]string{"data": {"state.json.gz": encoded}})
	check(t, err)
	return &kube.Live{JSON: data}
}

// opensWhole checks that nothing of a golden file is lost when it is read as a T and written again.
func opensWhole[T any](t *testing.T, name string) {
	golden, err := os.ReadFile(filepath.Join("testdata", name))
	check(t, err)
	want, err := object.Decode(golden)
	check(t, err)
	packed, err := encode(json.RawMessage(golden))
	check(t, err)
	document, err := decode[T](asSecret(t, packed), 1)
	check(t, err)
	packed, err = encode(document)
	check(t, err)
	written, err := decode[json.RawMessage](asSecret(t, packed), 1)
	check(t, err)
	got, err := object.Decode(written)
	check(t, err)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-stored +written back):\n%s", name, diff)
	}
}

// The golden files are what users have stored. They never change: a new format gets a new directory.
func TestStoredStateOpensWhole(t *testing.T) {
	opensWhole[storedHead](t, "format1/ledger.json")
	opensWhole[storedShard](t, "format1/ledger-0.json")
	opensWhole[storedHead](t, "format1/ledger-searched.json")
	opensWhole[storedHead](t, "format1/ledger-warrant.json")
	opensWhole[storedShard](t, "format1/ledger-inherited.json")
	opensWhole[storedHead](t, "format1/ledger-operation.json")
	opensWhole[storedShard](t, "format1/ledger-hooks.json")
	opensWhole[storedDocument[status.Controls]](t, "format1/controls-delivery.json")
	opensWhole[storedDocument[map[string]string]](t, "format1/warrants.json")
	opensWhole[storedDocument[status.Controls]](t, "format1/controls.json")
	opensWhole[storedDocument[status.History]](t, "format1/history.json")
	opensWhole[storedDocument[status.History]](t, "format1/history-releases.json")
	opensWhole[storedDocument[status.History]](t, "format1/history-callers.json")
	opensWhole[storedDocument[status.History]](t, "format1/history-commits.json")
	opensWhole[storedShard](t, "format1/ledger-repaired.json")
	opensWhole[storedDocument[time.Time]](t, "format1/pushes.json")
}

func TestNewerFormatIsRefused(t *testing.T) {
	packed, err := encode(storedShard{Format: format + 1})
	check(t, err)
	err = New(object.Owner{}).load(shardPart(0), asSecret(t, packed))
	if _, newer := errors.AsType[*NewerFormatError](err); !newer {
		t.Errorf("got %v", err)
	}
}

// A digest that changed would have a new release send every object again.
func TestDigestOfAManifestIsStable(t *testing.T) {
	const secret = `{"kind":"Secret","apiVersion":"v1","metadata":{"name":"a","namespace":"b"},"stringData":{"k":"<v>"}}`
	fields, err := object.Decode([]byte(secret))
	check(t, err)
	o, err := object.New(fields, object.Origin{})
	check(t, err)
	if want := "fRZ9_gxe1orPCPS6CVb13Q"; o.Digest != want {
		t.Errorf("got %s, want %s", o.Digest, want)
	}
}
