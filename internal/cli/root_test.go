package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// testUI has files in place of a terminal.
func testUI(t *testing.T) *ui {
	t.Helper()
	create := func(name string) *os.File {
		file, err := os.Create(filepath.Join(t.TempDir(), name))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = file.Close() })
		return file
	}
	return newUI(create("stdin"), create("stdout"), create("stderr"))
}

func written(t *testing.T, s *screen) string {
	t.Helper()
	text, err := os.ReadFile(s.Name())
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestACommandThatCannotBeginPrintsItsUsualJSON(t *testing.T) {
	noKubeconfig(t)
	for line, c := range map[string]struct {
		field string
		code  int
	}{
		"apply":                          {"counts", 1},
		"sync --name a":                  {"counts", 1},
		"approve --name a":               {"counts", 1},
		"prune --name a":                 {"counts", 1},
		"diff":                           {"notShown", 2},
		"status --name a":                {"error", 1},
		"apply --prune":                  {"error", 1},
		"sync --name a --dry-run --wait": {"error", 1},
		"sync --name a --url 127.0.0.1":  {"error", 1},
	} {
		ui := testUI(t)
		code := execute(t.Context(), ui, strings.Fields("weir "+line+" -o json"))
		var fields map[string]json.RawMessage
		err := json.Unmarshal([]byte(written(t, ui.out)), &fields)
		if err != nil || fields[c.field] == nil || code != c.code {
			t.Errorf("weir %s exits %d, and should exit %d with %q in:\n%s", line, code, c.code, c.field, written(t, ui.out))
		}
	}
}
