package sdk

import (
	"errors"
	"strings"
	"testing"

	"github.com/weir-gitops/weir/internal/redact"
)

func TestAValueIsMaskedHoweverALibraryRespellsIt(t *testing.T) {
	secrets := redact.Secrets{"*Hunter2", "it's mine", "48151623"}
	for said, want := range map[string]string{
		"yaml: unknown anchor 'Hunter2' referenced": "yaml: unknown anchor '***' referenced",
		"app:\n- at '/q': 'it\\'s mine' does not match pattern '^x'\n- at '/pin': maximum: got 4.8151623×10⁰⁷, want 5\n": "" +
			"app:\n- at '/pin': maximum: got ***, want 5\n- at '/q': '***' does not match pattern '^x'",
	} {
		if got := Explain(errors.New(said), secrets); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestALongErrorKeepsItsPlaceAndItsCause(t *testing.T) {
	got := Explain(errors.New("a.yaml:1"+strings.Repeat(": é calling include", 1000)+": the cause"), nil)
	if !strings.HasPrefix(got, "a.yaml:1") || !strings.HasSuffix(got, "the cause") || len(got) > 2100 {
		t.Errorf("got %s", got)
	}
}
