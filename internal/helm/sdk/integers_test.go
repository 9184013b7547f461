package sdk

import (
	"strings"
	"testing"
)

// The answers are those of the helm command.
func TestTemplatesReadStringsAsIntegersAsHelmDoes(t *testing.T) {
	const template = `text: {{ int "1.5" }} {{ int64 "2.00" }} {{ int "3." }} {{ int 4.5 }} {{ int "5" }} {{ add1 "1.5" }}` +
		` {{ add 1 "1.5" }} {{ sub 3 "1.5" }} {{ div "4.5" 2 }} {{ mod "3.5" 2 }} {{ mul 2 "1.5" }} {{ max "9.5" 1 }}` +
		` {{ biggest 1 "9.5" }} {{ min 1 "9.5" }} {{ int "0x10.0" }} {{ int ((now).Sub (toDate "2006" "2000")) }}`
	const want = "text: 0 2 0 4 5 1 1 3 0 0 0 1 1 0 16 0"
	made, err := newHelm(newRelease()).deploy(t.Context(), chartFiles{"templates/a.yaml": template}.load(t), nil)
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(made.Manifest, want) {
		t.Errorf("got %q, want %q", made.Manifest, want)
	}
}
