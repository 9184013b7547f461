package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPrintedManifestsWarnOfTheirSecret(t *testing.T) {
	secret := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secret, []byte("s3cret"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, source := range []string{"--flux-v2", "--git-url=https://git.example.com/fleet.git"} {
		ui := testUI(t)
		code := execute(t.Context(), ui, []string{"weir", "install", source, "--image=weir:1", "--webhook-secret-file", secret})
		if advice := written(t, ui.err); code != 0 || !strings.Contains(advice, "Do not commit it") {
			t.Errorf("with %s, it exits %d and says: %s", source, code, advice)
		}
	}
}
