package helm

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weir-gitops/weir/internal/redact"
)

func TestOnlySecretsThatMayStillBeQuotedAreKept(t *testing.T) {
	var known knownSecrets
	for rotation := range 100 {
		for range 3 { // Most reconciles find nothing new.
			known.gather(redact.Secrets{fmt.Sprint("password-", rotation), "token"})
			known.release()
		}
	}
	known.gather(redact.Secrets{"refused"})
	known.tried = known.gathered
	known.gather(nil) // The Secret cannot be read.
	want := redact.Secrets{"password-98", "password-99", "refused", "token"}
	if diff := cmp.Diff(want, known.all()); diff != "" {
		t.Error(diff)
	}
}
