package app

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"testing"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/object"
)

// oneFile is a snapshot that has only the file a.yaml.
type oneFile struct {
	git.Snapshot
	text             string
	errList, errRead error
}

func (f oneFile) List(string) ([]git.Entry, error) { return []git.Entry{{Name: "a.yaml"}}, f.errList }

func (f oneFile) Read(string) ([]byte, error) { return []byte(f.text), f.errRead }

func TestAnObjectMayHaveMovedIntoAFileThatCannotBeRead(t *testing.T) {
	broken := errors.New("git has ended")
	for name, c := range map[string]struct {
		files oneFile
		path  string
		want  bool
	}{
		"it is named":           {oneFile{text: "kind: Secret\nname: db"}, ".", true},
		"another is named":      {oneFile{text: "kind: Secret\nname: other"}, ".", false},
		"the path is missing":   {oneFile{}, "b.yaml", false},
		"the file is too large": {oneFile{errRead: git.ErrTooLarge}, ".", false},
		"the read fails":        {oneFile{errRead: broken}, "a.yaml", true},
		"the list fails":        {oneFile{errList: broken}, ".", true},
	} {
		var mentions safety.Mentions
		scan(c.files, c.path, &mentions)
		if got := mentions.Has(object.ID{GroupKind: object.Secret, Name: "db"}); got != c.want {
			t.Errorf("%s: got %t, want %t", name, got, c.want)
		}
	}
}

func TestAScanFollowsSymlinksOnce(t *testing.T) {
	dir := t.TempDir()
	err := errors.Join(
		os.Mkdir(filepath.Join(dir, "chart"), 0o700),
		os.WriteFile(filepath.Join(dir, "db.yaml"), []byte("kind: Secret\nname: db"), 0o600),
		os.Symlink("../db.yaml", filepath.Join(dir, "chart", "db.yaml")),
		os.Symlink(".", filepath.Join(dir, "chart", "self")),
	)
	if err != nil {
		t.Fatal(err)
	}
	files, err := git.OpenWorkdir([]string{dir})
	if err != nil {
		t.Fatal(err)
	}
	var mentions safety.Mentions
	scan(files, path.Join(files.Paths[0], "chart"), &mentions)
	has := func(name string) bool { return mentions.Has(object.ID{GroupKind: object.Secret, Name: name}) }
	if !has("db") || has("other") {
		t.Errorf("it mentions db: %t, and another: %t", has("db"), has("other"))
	}
}
